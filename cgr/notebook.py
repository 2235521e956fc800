"""What the notebooks need from papermill and Jupyter: checked parameters, and a way to reach the terminal."""

import ast
import os
import sys
from typing import Any, TextIO

from cgr.validation import check_names


def parameters(namespace: dict[str, Any]) -> dict[str, Any]:
    """The values of the parameters cell. papermill only warns of a misspelt name; this refuses it."""
    cells = [cell for cell in namespace.get("In", []) if _assigned(cell)]
    if not cells:  # nbval keeps no history, and the parameters are all there is so far
        plain = str | int | float | list | dict | None
        return {k: v for k, v in namespace.items() if isinstance(v, plain) and k[0] != "_" and k not in ("In", "Out")}
    if len(cells) > 1 and cells[-1].startswith("# Parameters\n"):
        check_names(_assigned(cells.pop()), _assigned(cells[-1]), "parameter")
    return {name: _as_typed(name, namespace[name]) for name in _assigned(cells[-1])}


def _assigned(cell: str) -> list[str]:
    """The names that a cell sets, if it only sets names to literals."""
    try:
        statements: list[Any] = ast.parse(cell).body
        for statement in statements:
            ast.literal_eval(statement.value)
        return [(getattr(node, "target", None) or node.targets[0]).id for node in statements]
    except (SyntaxError, ValueError, AttributeError):
        return []


def _as_typed(name: str, value: Any) -> Any:
    """papermill turns `-p solver 2.10` into 2.1. Its command line still holds what was typed."""
    if type(value) in (int, float) and name.endswith(("solver", "generator", "label", "dataset", "output_dir")):
        import psutil

        words = psutil.Process(os.getppid()).cmdline()
        for flag, word, text in zip(words, words[1:], words[2:], strict=False):
            if flag in ("-p", "--parameters") and word == name:
                value = text
    return value


def terminal() -> TextIO | None:
    """The terminal behind a kernel that papermill started, which shows no cell output of its own accord."""
    return sys.__stderr__ if "ipykernel" in sys.modules and "JPY_SESSION_NAME" not in os.environ else None


def say(text: object) -> None:
    """Print in the notebook and, under papermill, at the terminal too."""
    print(text)
    if stream := terminal():
        print(f"\n{text}", file=stream, flush=True)
