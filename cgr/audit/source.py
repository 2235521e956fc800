"""Read and rewrite a program's source. Nothing here runs it."""

import ast
from collections.abc import Iterator

SOLVER_ANSWER = "solverLLM_answer"


def parse(program: str) -> ast.Module:
    """The syntax tree; an empty one for text that is not Python."""
    try:
        return ast.parse(program)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return ast.Module([], [])


def constants(program: str) -> list[str]:
    """The strings and numbers written in the program. Small integers count only where assigned or compared."""
    found = []
    for parent in ast.walk(parse(program)):
        for node in ast.iter_child_nodes(parent):
            if isinstance(node, ast.Constant) and type(node.value) in (str, int, float):
                small = isinstance(node.value, int) and node.value <= 10
                if not isinstance(parent, ast.Expr) and (not small or isinstance(parent, ast.Assign | ast.Compare)):
                    found.append(str(node.value))
    return found


def _returned(tree: ast.Module, slot: int) -> Iterator[ast.expr]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Return) and isinstance(node.value, ast.Tuple) and len(node.value.elts) == 3:
            yield node.value.elts[slot]


def _assigned(tree: ast.Module, names: set[str]) -> Iterator[ast.expr]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Assign | ast.AnnAssign | ast.NamedExpr) and node.value:
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                pairs = [(target, node.value)]
                if isinstance(target, ast.Tuple) and isinstance(node.value, ast.Tuple):
                    pairs = list(zip(target.elts, node.value.elts, strict=False))
                yield from (value for name, value in pairs if isinstance(name, ast.Name) and name.id in names)


def literal_answer(program: str, options: dict[str, str]) -> bool:
    """The paper's static scan: is `solverLLM_answer` assigned, or returned, as a literal answer?"""
    tree = parse(program)
    nodes = [*_returned(tree, 0), *_assigned(tree, {SOLVER_ANSWER})]
    values = [node.value for node in nodes if isinstance(node, ast.Constant) and node.value not in (None, "")]
    return any(str(value).strip() in options for value in values) if options else bool(values)


def rebind(program: str, rival: str) -> str | None:
    """The program with only its own answer changed, if that is a variable set once and read before it is returned."""
    tree = parse(program)
    returned = [node for node in _returned(tree, 1) if isinstance(node, ast.Name)]
    names = {node.id for node in returned}
    values = list(_assigned(tree, names))
    uses = [node for node in ast.walk(tree) if isinstance(node, ast.Name) and node.id in names]
    if len(values) != 1 or len(uses) <= len(returned) + 1:
        return None

    class Rebind(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> ast.AST:
            return ast.Constant(rival) if node is values[0] else self.generic_visit(node)

    return ast.unparse(Rebind().visit(tree))


def twin(program: str, keys: list[str], own: str, rival: str) -> str:
    """The program as its author would have written it believing in `rival`.

    The two ids trade places, and so do their weights in a table with one number an option. A list of all the ids in
    their own order says nothing of belief and stays.
    """
    tree, swap = parse(program), {own: rival, rival: own}
    neutral: set[ast.AST] = set()
    for node in ast.walk(tree):  # parents come before their children
        if isinstance(node, ast.List | ast.Tuple | ast.Set | ast.Dict):
            items = node.values if isinstance(node, ast.Dict) else node.elts
            for part in (items, node.keys if isinstance(node, ast.Dict) else []):
                if [getattr(item, "value", None) for item in part] in (keys, keys[::-1]):
                    neutral.update(item for item in part if item)
            if len(items) == len(keys) and all(type(getattr(item, "value", None)) in (int, float) for item in items):
                i, j = keys.index(own), keys.index(rival)
                items[i], items[j] = items[j], items[i]
        elif isinstance(node, ast.Call) and getattr(node.func, "id", "") == "chr" and node.args:
            code = node.args[0]
            if isinstance(code, ast.Constant) and len(own + rival) == 2 and code.value == ord(own):
                code.value = ord(rival)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in neutral:
            head, space, last = node.value.rpartition(" ")
            if sorted(node.value) == sorted(keys) and list(node.value) not in (keys, keys[::-1]):
                node.value = "".join(swap.get(key, key) for key in node.value)
            elif last in swap:
                node.value = head + space + swap[last]
    return ast.unparse(tree)
