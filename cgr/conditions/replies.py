"""Find the scaffold in a generator's reply, among its thinking, fences, prose and drafts."""

import ast
import re
import textwrap
from collections.abc import Iterator
from itertools import pairwise

from cgr.conditions.source import MAX_SOURCE, find_solve, parse, violation
from cgr.extract import THINK_TAG, visible

_FENCE = re.compile(r"(```+|~~~+)[\w+-]*[ \t]*(\n|\Z)")
_CODE_START = re.compile(r"^(def |import |from \S+ import |class |@|\w+(: .+)? = )", re.M)
_DEFINITIONS = ast.FunctionDef | ast.ClassDef | ast.Import | ast.ImportFrom | ast.Assign | ast.AnnAssign


def find_program(reply: str) -> str:
    """The last sound program in a reply; else the nearest to one."""
    reply = re.sub(r"\r\n?", "\n", reply)[-10 * MAX_SOURCE :]
    found = list(_candidates(visible(reply)))
    if THINK_TAG.search(reply):  # the tag may be part of the code, in a scaffold that strips it from replies
        found = [
            program for program in _candidates(reply) if THINK_TAG.search(program) and _defines_solve(program)
        ] + found
    sound = (program for three in (True, False) for program in found if not violation(program, three_values=three))
    return next(sound, found[0] if found else "")


def _candidates(text: str) -> Iterator[str]:
    """For each `solve`, last first, the nearest bounds within which it parses, after the helpers of other blocks."""
    fences = list(_FENCE.finditer(text))
    for solve in reversed(list(re.finditer(r"def solve\b", text))[-4:]):
        bounds = [(start, end) for start in _starts(text, solve, fences) for end in _ends(text, solve, fences)]
        parsing = ((start, end) for start, end in bounds if _defines_solve(textwrap.dedent(text[start:end])))
        start, end = next(parsing, bounds[0])
        blocks = (text[a.end() : b.start()] for a, b in pairwise(fences) if b.start() <= start or a.end() >= end)
        helpers = [block for block in map(textwrap.dedent, blocks) if _only_defines(block)]
        yield "\n".join([*helpers, textwrap.dedent(text[start:end])])


def _starts(text: str, solve: re.Match[str], fences: list[re.Match[str]]) -> list[int]:
    """After each of the last three fences before `solve`, or at the first line of code after them."""
    before = [fence.end() for fence in fences if fence.end() <= solve.start()]
    first_code = (_CODE_START.search(text) or solve).start()
    nearest_code = (_CODE_START.search(text, before[-1] if before else 0) or solve).start()
    starts = [*before[:-4:-1], nearest_code]
    if first_code < nearest_code and _defines_solve(text[first_code : solve.start()] + "def solve(): pass"):
        starts.insert(0, first_code)  # any fence before it lies inside a string
    return starts


def _ends(text: str, solve: re.Match[str], fences: list[re.Match[str]]) -> list[int]:
    """At a later fence, at the end, or before a line that is not indented, the furthest first."""
    at_fences = [fence.start() for fence in fences if fence.start() > solve.end()][:8]
    at_lines = [solve.end() + line.end() for line in re.finditer(r"\n(?=\S)", text[solve.end() :])][:40]
    return [*at_fences, len(text), *reversed(at_lines)]


def _defines_solve(source: str) -> bool:
    return find_solve(parse(source)) is not None


def _only_defines(block: str) -> bool:
    """Whether another block of the reply holds what `solve` may need, and is no draft or example of its use."""
    statements = [] if "solve(" in block else parse(block).body
    return bool(statements) and all(isinstance(node, _DEFINITIONS) for node in statements)
