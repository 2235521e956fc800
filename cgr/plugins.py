"""A researcher's own functions, named as `file.py:function`."""

import inspect
import runpy
from collections.abc import Callable
from typing import Any

from cgr.errors import CgrError
from cgr.paths import locate


def load_function(spec: str) -> Callable[..., Any]:
    file, _, name = spec.rpartition(":")
    if not locate(file).is_file():
        raise CgrError(f"{spec!r} should read file.py:function, and there is no file {file!r}.")
    function = runpy.run_path(str(locate(file))).get(name)
    if not callable(function):
        raise CgrError(f"{file} defines no function {name!r}.")
    return function


def source_of(function: Callable[..., Any]) -> str:
    """Text that changes when the function is edited."""
    try:
        return inspect.getsource(function)
    except (OSError, TypeError):  # typed at a prompt, or not a plain function
        code = getattr(function, "__code__", None)
        return repr((code.co_code, code.co_names, [c for c in code.co_consts if not inspect.iscode(c)])) if code else ""
