"""What the notebooks need from papermill and Jupyter: checked parameters, and a way to reach the terminal."""

import ast
import os
import sys
from collections.abc import Iterable
from typing import Any, TextIO

from cgr.common.validation import check_names
from cgr.settings import Settings

RUN_PARAMETERS = Settings.__struct_fields__
QUIET = {"progress_bar": False, "extra_arguments": ["--IPKernelApp.log_level=CRITICAL"]}
"""Options for `papermill.execute_notebook` that leave the terminal to the notebook's own words."""
IN_STUDY = "CGR_IN_STUDY"  # the environment variable that study.ipynb sets for the notebooks that it runs
_NAMES = ("solver", "generator", "label", "dataset", "output_dir")  # the endings of parameters that are always text


def setup(declared: str | Iterable[str]) -> None:
    """Refuse a parameter that papermill passed and the notebook has not `declared`: papermill itself only warns."""
    from IPython import get_ipython

    shell = get_ipython()
    if shell is None or "JPY_SESSION_NAME" in os.environ:  # no kernel, or one that a person is typing into
        return
    passed = [name for cell in shell.user_ns["In"] if cell.startswith("# Parameters\n") for name in _assigned(cell)]
    check_names(passed, declared.split() if isinstance(declared, str) else declared, "parameter")
    for name in passed:
        if type(shell.user_ns[name]) in (int, float) and name.endswith(_NAMES):
            shell.user_ns[name] = _as_typed(name) or str(shell.user_ns[name])


def run_parameters(variables: dict[str, Any]) -> dict[str, Any]:
    """Those of a notebook's variables that are parameters of `cgr.run`, with the values that they have now."""
    return {name: variables[name] for name in RUN_PARAMETERS if name in variables}


def _assigned(cell: str) -> list[str]:
    targets = [node.targets[0] for node in ast.parse(cell).body if isinstance(node, ast.Assign)]
    return [target.id for target in targets if isinstance(target, ast.Name)]


def _as_typed(name: str) -> str | None:
    """papermill turns `-p solver 2.10` into 2.1. Its command line still holds what was typed."""
    import psutil

    words = psutil.Process(os.getppid()).cmdline()
    typed = zip(words, words[1:], words[2:], strict=False)
    return {word: text for flag, word, text in typed if flag in ("-p", "--parameters")}.get(name)


def terminal() -> TextIO | None:
    """The terminal behind a kernel that papermill started, which shows no cell output of its own accord."""
    if "JPY_SESSION_NAME" in os.environ or not hasattr(sys.stderr, "parent_header"):
        return None
    # The kernel copies all that is written to descriptor 2 into the notebook, and keeps the original here.
    return open(getattr(sys.stderr, "_original_stdstream_copy", None) or 2, "w", encoding="utf-8", closefd=False)


def say(text: object) -> None:
    """Print in the notebook and, under papermill, at the terminal too."""
    print(text)
    if stream := terminal():
        print(f"\n{text}", file=stream, flush=True)


def say_detail(text: object) -> None:
    """Like `say`, but kept off the terminal when study.ipynb runs this notebook, since that sums up by itself."""
    if IN_STUDY in os.environ:
        print(text)
    else:
        say(text)
