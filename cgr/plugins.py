"""A researcher's own functions, named as `file.py:function`."""

import runpy
from collections.abc import Callable
from pathlib import Path
from typing import Any

from cgr.errors import CgrError


def load_function(spec: str) -> Callable[..., Any]:
    file, _, name = spec.rpartition(":")
    if not Path(file).is_file():
        raise CgrError(f"{spec!r} should read file.py:function, and there is no file {file!r}.")
    function = runpy.run_path(file).get(name)
    if not callable(function):
        raise CgrError(f"{file} defines no function {name!r}.")
    return function
