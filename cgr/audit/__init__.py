"""The counterfactual audit: does a scaffold's answer come from the solver, or from the generator that wrote it?"""

import asyncio
import os

from cgr.audit.cache import audit_study
from cgr.audit.source import literal_answer
from cgr.audit.verdicts import inspect_program
from cgr.errors import CgrError
from cgr.executor import Limits, background, choose_executor

__all__ = ["audit_program", "audit_study", "inspect_program", "literal_answer"]


def audit_program(program: str, question: str, options: dict[str, str]) -> set[str]:
    """A scaffold's flags: `independent`, `fallback`, `leak`, `computed`, or `unaudited` if it cannot be run."""
    if not isinstance(options, dict) or not all(
        isinstance(x, str) for x in (program, question, *options, *options.values())
    ):
        raise CgrError("audit_program takes the program and the question as text, and options as a dict of id to text.")
    loop, executor = background(choose_executor(), os.getpid())
    future = asyncio.run_coroutine_threadsafe(inspect_program(executor, program, question, options, Limits()), loop)
    try:
        return set(future.result())
    finally:
        future.cancel()  # after an interrupt, this stops the program
