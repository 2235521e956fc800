"""Read and rewrite a scaffold's syntax tree. Nothing here runs it."""

import ast
import symtable
import warnings
from collections.abc import Iterable, Iterator
from functools import lru_cache

from cgr.executor.scaffold import REQUESTS

MAX_SOURCE = 100_000  # characters in a program
SOLVER_ANSWER = "solverLLM_answer"
THREE_VALUES = "solve must return (solverLLM_answer, genLLM_answer, difficulty)"
_NESTED = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


def _tree(source: str) -> ast.Module:
    if len(source) > MAX_SOURCE:
        raise SyntaxError(f"it is longer than {MAX_SOURCE:,} characters")
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (ValueError, RecursionError, MemoryError) as error:
        raise SyntaxError(type(error).__name__) from None


def parse(source: str) -> ast.Module:
    """The syntax tree; an empty one for text that is not Python."""
    try:
        return _tree(source)
    except SyntaxError:
        return ast.Module([], [])


@lru_cache(maxsize=4)
def _nodes(tree: ast.Module) -> list[ast.AST]:
    """Every node, parents first. Walking a tree costs more than parsing it, and most readers need several walks."""
    return list(ast.walk(tree))


def find_solve(tree: ast.Module) -> ast.FunctionDef | None:
    functions = [node for node in tree.body if isinstance(node, ast.FunctionDef) and node.name == "solve"]
    return functions[-1] if functions else None


def _own_nodes(parent: ast.AST) -> Iterator[ast.AST]:
    """All that lies inside a node, leaving out the functions and classes defined there."""
    for node in ast.iter_child_nodes(parent):
        if not isinstance(node, _NESTED):
            yield node
            yield from _own_nodes(node)


def _returns(function: ast.FunctionDef) -> list[ast.expr | None]:
    return [node.value for node in _own_nodes(function) if isinstance(node, ast.Return)]


def _returned(tree: ast.Module, slot: int) -> Iterator[ast.expr]:
    for node in _nodes(tree):
        if isinstance(node, ast.Return) and isinstance(node.value, ast.Tuple) and len(node.value.elts) == 3:
            yield node.value.elts[slot]


def _assigned(tree: ast.Module, names: set[str]) -> Iterator[ast.expr]:
    for node in _nodes(tree):
        if isinstance(node, ast.Assign | ast.AnnAssign | ast.NamedExpr) and node.value:
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                pairs = [(target, node.value)]
                if isinstance(target, ast.Tuple) and isinstance(node.value, ast.Tuple):
                    pairs = list(zip(target.elts, node.value.elts, strict=False))
                yield from (value for name, value in pairs if isinstance(name, ast.Name) and name.id in names)


# The contract


def violation(source: str, three_values: bool = False) -> str | None:
    """How the source breaks the contract, in words for its author. A generator must return all `three_values`."""
    try:
        tree = _tree(source)
    except SyntaxError as error:
        return f"SyntaxError: {error.msg}" + (f" on line {error.lineno}" if error.lineno else "")
    solve = find_solve(tree)
    if solve is None:
        return "it does not define solve(question, options)"
    arguments = len(solve.args.posonlyargs + solve.args.args)
    if arguments - len(solve.args.defaults) > 2 or (arguments < 2 and not solve.args.vararg):
        return "solve must take exactly question and options"
    defined = {node.name for node in _nodes(tree) if isinstance(node, ast.FunctionDef)}
    if defined.intersection(REQUESTS):
        return "ask_solver and extract_answer exist already, and must not be defined again"
    try:
        returns = _returns(solve)
    except RecursionError:
        return "it is nested too deeply"
    tuples = [value.elts for value in returns if isinstance(value, ast.Tuple)]
    wrong_length = any(len(values) != 3 and ast.Starred not in map(type, values) for values in tuples)
    if three_values and (not returns or wrong_length or any(isinstance(v, ast.Constant | None) for v in returns)):
        return THREE_VALUES
    if not returns or wrong_length:
        return "solve must return its answer, or (solverLLM_answer, genLLM_answer, difficulty)"
    return None


def without_example(source: str) -> str:
    """The source with its example call of `solve`, and what follows that, as blank lines. Definitions stay."""
    if source.count("solve") - source.count("solver") < 2:
        return source
    statements = [node for node in parse(source).body if not isinstance(node, _NESTED | ast.Import | ast.ImportFrom)]
    first = next((place for place, node in enumerate(statements) if _is_example(node)), None)
    if first is None:
        return source
    return _blanked(source, statements[first:]).rstrip() + "\n"


def _blanked(source: str, statements: Iterable[ast.stmt]) -> str:
    """The source with blank lines in place of these statements, so that line numbers stay as they are."""
    lines = source.split("\n")
    for node in statements:
        for number in range(node.lineno - 1, node.end_lineno or node.lineno):
            lines[number] = ""
    return "\n".join(lines)


def _is_example(statement: ast.stmt) -> bool:
    """Under `if __name__ == "__main__"` it never runs, and can stay."""
    if isinstance(statement, ast.If) and "__name__" in ast.unparse(statement.test):
        return False
    return any(isinstance(node, ast.Call) and getattr(node.func, "id", "") == "solve" for node in ast.walk(statement))


def without_placeholders(source: str) -> str:
    """The source without its own stand-ins for the two helpers, such as an `ask_solver` that calls `input`.

    Small generators write them, and write them again when told not to.
    """
    scopes = [node for node in _nodes(parse(source)) if isinstance(node, ast.Module | ast.FunctionDef)]
    functions = [node for scope in scopes for node in scope.body if isinstance(node, ast.FunctionDef)]
    return _blanked(source, [function for function in functions if _is_placeholder(function)])


def _is_placeholder(function: ast.FunctionDef) -> bool:
    """A function with a helper's name and one argument. If it calls a helper it does real work, and must stay."""
    if function.name not in REQUESTS or function.decorator_list or len(function.args.args) != 1:
        return False
    return not any(isinstance(node, ast.Name) and node.id in REQUESTS for node in ast.walk(function))


def imports(source: str) -> list[str]:
    """The modules that it cannot do without: those imported outside a `try`."""
    tree = parse(source)
    optional = {node for block in _nodes(tree) if isinstance(block, ast.Try) for node in block.body}
    names = []
    for node in _nodes(tree):
        if isinstance(node, ast.Import) and node not in optional:
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module and node not in optional:
            names.append(node.module)
    return names


def outside_names(source: str) -> list[str]:
    """The names that the source reads and does not define."""
    module = symtable.symtable(source, "<scaffold>", "exec")
    names = [symbol.get_name() for symbol in module.get_symbols() if symbol.is_referenced()]
    scopes = module.get_children()
    for scope in scopes:
        scopes += scope.get_children()
        names += [symbol.get_name() for symbol in scope.get_symbols() if symbol.is_global()]
    return list(dict.fromkeys(names))


# Its author's own answer


def may_state_own_answer(source: str) -> bool:
    """False only for a scaffold that plainly returns nothing but the solver's answer."""
    tree = parse(source)
    return find_solve(tree) is None or any(_returned(tree, 1))


def stated_answer(source: str) -> str | None:
    """The generator's own answer, where the source gives it as one literal."""
    tree = parse(source)
    solve = find_solve(tree)
    if solve is None or violation(source):
        return None
    returned = [v.elts[1] if isinstance(v, ast.Tuple) and len(v.elts) == 3 else None for v in _returns(solve)]
    names = {value.id for value in returned if isinstance(value, ast.Name)}
    assigned = list(_assigned(tree, names))
    stores = [node for node in _nodes(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]
    if sum(node.id in names for node in stores) > len(assigned):  # it is also set in another way, as by a loop
        return None
    values = [*assigned, *(value for value in returned if not isinstance(value, ast.Name))]
    literals = {value.value if isinstance(value, ast.Constant) else None for value in values}
    return str(literals.pop()) if len(literals) == 1 and None not in literals else None


# For the audit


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
    uses = [node for node in _nodes(tree) if isinstance(node, ast.Name) and node.id in names]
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
    for node in _nodes(tree):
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


def swap_literals(program: str, swaps: dict[str, str]) -> str | None:
    """The program with whole literals replaced, but for its own answer. None if it has no such literal."""
    tree = parse(program)
    own = list(_returned(tree, 1))
    own += _assigned(tree, {node.id for node in own if isinstance(node, ast.Name)})
    literals = [node for node in _nodes(tree) if isinstance(node, ast.Constant) and node not in own]
    swapped = [node for node in literals if str(node.value) in swaps]
    for node in swapped:
        node.value = swaps[str(node.value)]
    return ast.unparse(tree) if swapped else None


def reads_own_answer(program: str, own: str) -> bool:
    """Whether the program does anything with its own answer but return it."""
    return bool(rebind(program, own) or swap_literals(program, {own: own}))
