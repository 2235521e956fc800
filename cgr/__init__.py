"""Does a small language model answer better inside a generated Python program, and why?

Names load on first use, so that importing `cgr` is quick and a run never pays for pandas or scipy.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "CgrError": "errors",
    "Item": "items",
    "Session": "executor",
    "Study": "study",
    "audit_program": "audit",
    "export": "package",
    "extract_answer": "extract",
    "generate": "runner",
    "grade_math": "grading",
    "load_items": "datasets",
    "load_records": "results",
    "load_results": "results",
    "rescore": "runner",
    "run": "runner",
    "summarize": "metrics",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'cgr' has no attribute {name!r}")
    return getattr(import_module(f"cgr.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
