"""The stand-in solvers. This file is itself a scaffold: its text runs in the executor, around the audited program.

One sandboxed process then serves every trial of a program, where a process a trial would cost fifty times as much.
It keeps to the Python that the portable executor knows.
"""

# ruff: noqa: F821  (the executor and the caller supply the names that are only declared here)
import json
import re
from typing import Any, Callable  # noqa: UP035

ask_solver: Callable[[str], str]
extract_answer: Callable[[str], Any]
PROGRAM: str

VERDICT = re.compile(r"(?i)\b(yes|true)\W+(?:or\W+)?(?:no|false)\b")
ENTRY = re.compile(r"(?<![^\s(\[])([A-Z]|\d\d?)[.):\]] +(?=(.*))")
RATING = re.compile(r"(?i)\b(?:rate|rating|score|scale|from)\b[^\n?]*?\b[01]\b[^\n\d]*(\d+)")
REPLIES: dict[tuple[str, str, str], str] = {}  # trials mostly repeat one another's prompts


def believe(prompt: str, key: str, options: dict[str, str], by_text: bool) -> str:
    """What a solver that is sure of option `key` replies, however the prompt relabels or screens the options."""
    text = options[key].strip()
    lowered = prompt.lower()
    shown = text.lower() in lowered
    if len([other for other in options.values() if other.strip().lower() in lowered]) < 2:
        verdict, rating = VERDICT.search(prompt), RATING.search(prompt)
        if verdict and text.lower() not in ("yes", "no", "true", "false"):
            agree, deny = ("Yes", "No") if verdict.group(1).lower() == "yes" else ("True", "False")
            return agree if shown else deny
        if rating:
            return rating.group(1) if shown else "1"
    if by_text:
        return text
    entries = [
        (len(rest), label)
        for label, rest in ENTRY.findall(prompt)
        if rest.startswith(text) and not rest[len(text) : len(text) + 1].isalnum()
    ]
    return min(entries)[1] if entries else key  # the shortest, as "oil" also begins "oil level"


def play(code: Any, job: dict[str, Any], script: list[list[str]], extract: Callable[[str], Any]) -> list[Any]:
    """One trial, in a fresh namespace: the answer and the prompts sent, less the question."""
    prompts: list[str] = []

    def ask(prompt: str) -> str:
        form, value = script[len(prompts) % len(script)]
        prompts.append(prompt.replace(job["question"].strip() or "\n", "\n"))
        if len(prompts) > job["max_calls"]:
            raise RuntimeError("too many solver calls")
        turn = (prompts[-1], form, value)
        if turn not in REPLIES:
            REPLIES[turn] = value if form == "raw" else believe(prompts[-1], value, job["cast"], form == "text")
        return REPLIES[turn]

    names: dict[str, Any] = {"__name__": "scaffold", "ask_solver": ask, "extract_answer": extract}
    names["print"] = lambda *args, **kwargs: None  # all trials share one allowance of output
    try:
        exec(code, names)
        answer, own, _ = names["solve"](job["question"], dict(job["options"]))
    except (Exception, SystemExit):
        answer = own = None
    if len(prompts) > job["max_calls"]:
        answer = None
    return [None if value is None else str(value).strip() for value in (answer, own)] + [prompts[: job["max_calls"]]]


def solve(question: str, options: dict[str, str]) -> tuple[None, None, int]:
    """Play the job that arrives as the question. Each pattern is reported as it ends, so a later hang loses none."""
    job = json.loads(question)
    try:
        code: Any = compile(PROGRAM, "<scaffold>", "exec")
    except NameError:  # the portable executor has no compile
        code = PROGRAM
    read: dict[str, Any] = {}

    def extract(text: str) -> Any:
        if text not in read:
            read[text] = extract_answer(text)
        return read[text]

    for scripts in job["patterns"]:
        ask_solver(json.dumps([play(code, job, script, extract) for script in scripts]))
    return None, None, 1
