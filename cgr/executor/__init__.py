"""Run model-written code, never unconfined.

The native executor forks real CPython, and the Linux kernel confines the child. The portable one runs a subset of
Python in pydantic-monty, an interpreter with no access to the system.

Protected: a program reads only the standard library, numpy, sympy and mpmath (no data, `cgr`, /proc, key or other
program's state), changes no file, opens no socket, starts or signals no process, keeps to its limits of time, memory,
output and solver calls, and dies with the run.

Not protected: a native program can learn whether a path exists and its size and dates. Memory is
limited per program, not in sum. Faults in the kernel or in monty, and timing side channels, are out of reach.
"""

import os
from collections.abc import Callable, Iterable
from functools import cache
from typing import TYPE_CHECKING, Self

from cgr.common.blocking import in_background
from cgr.common.errors import CgrError

from .batch import Batch
from .contract import Ask, Cell, Execution, Extract, Job, Limits, choose_executor
from .jail.scripts import Card
from .native import Native, Worker
from .scaffold import Scaffold
from .session import Cells

if TYPE_CHECKING:
    from .portable import Portable

__all__ = [
    "MODULES",
    "Cell",
    "Cells",
    "Execution",
    "Executor",
    "Job",
    "Limits",
    "Scaffold",
    "Session",
    "Worker",
    "choose_executor",
    "shared_executor",
]

MODULES = {
    "native": (
        "numpy, sympy and the standard library, but no other package (no scipy or pandas), and not multiprocessing, "
        "subprocess, signal, socket or tempfile (a thread runs to its end when started, so it may not wait or sleep)"
    ),
    "portable": (
        "only bisect, collections, copy, dataclasses, datetime, decimal, functools, itertools, json, math, random, re, "
        "statistics, time and typing (and you may use neither yield nor del)"
    ),
}
"""What the generator is told that it may import."""


class Executor:
    """Runs scaffolds and sessions, any number at once, on one event loop. Processes start when first needed.

    `name` is "native", "portable", or "auto" for the first where the kernel allows it. Use it in `async with`.
    """

    def __init__(self, name: str = "auto") -> None:
        self.name = choose_executor(name)
        self.engine: Native | Portable
        if self.name == "native":
            self.engine = Native()
        else:
            from . import portable

            self.engine = portable.Portable()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.engine.aclose()

    async def run(
        self,
        program: str,
        question: str,
        options: dict[str, str],
        ask: Ask,
        extract: Extract,
        limits: Limits,
        seed: int,
    ) -> Execution:
        """Run a scaffold once. What `ask` raises kills it and passes through."""
        interpreter = self.engine.interpreter(Job(program, question, options, limits, seed), repeated=False)
        async with Scaffold(interpreter, options, limits) as scaffold:
            return await scaffold.run(ask, extract)

    def loaded(self, program: str, question: str, options: dict[str, str], limits: Limits, seed: int) -> Scaffold:
        """For `async with`: a scaffold whose every `run(ask, extract)` ends as `run` here would, at far less cost."""
        interpreter = self.engine.interpreter(Job(program, question, options, limits, seed), repeated=True)
        return Scaffold(interpreter, options, limits)

    def batch(self, job: Job, card_for: Callable[[str], Card], extract: Extract) -> Batch | None:
        """A quicker way to run a scaffold against many scripted solvers, where this executor has one."""
        if not isinstance(self.engine, Native):
            return None
        return Batch(self.engine.interpreter(job, repeated=True), card_for, extract)

    def session(self, limits: Limits, seed: int) -> Cells:
        return Cells(lambda source: self.engine.kernel(limits, seed, source))

    def lacking(self, module_names: Iterable[str]) -> list[str]:
        """Those of the modules that a program cannot use here, in order and once each."""
        return [name for name in dict.fromkeys(module_names) if not self.engine.offers(name)]


@cache
def _shared(name: str, pid: int) -> Executor:
    return Executor(name)


def shared_executor(name: str = "auto") -> Executor:
    """The one that a process's blocking calls share through `in_background`, so that only the first waits for it."""
    return _shared(choose_executor(name), os.getpid())


class Session:
    """Runs cells in the sandbox and keeps their variables. `timeout` is in CPU seconds per cell.

    >>> with Session() as session:
    ...     session.execute("x = 6")
    ...     session.execute("x * 7")
    ''
    '42'
    """

    def __init__(self, timeout: float = 10, memory_mb: int = 2048, executor: str = "auto") -> None:
        self._cells: Cells | None = shared_executor(executor).session(Limits(timeout, memory_mb), seed=0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        cells, self._cells = self._cells, None
        if cells:
            in_background(cells.aclose())

    def execute(self, code: str) -> str:
        """What the cell printed, then its last expression or its error."""
        if self._cells is None:
            raise CgrError("This Session is closed: call execute inside its `with` block.")
        if not isinstance(code, str):
            raise CgrError(f"execute takes the cell's code as text, not {type(code).__name__}.")
        return in_background(self._cells.execute(code)).output
