"""Run one scaffold against many solvers, and keep what it asked each of them."""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from cgr.executor import Execution
from cgr.executor.scaffold import solver_text

MAX_TIMEOUTS = 3


class Request(NamedTuple):
    """One call of `ask_solver`."""

    prompt: str
    fields: tuple[tuple[str, Any], ...] = ()

    @property
    def text(self) -> str:
        return solver_text(self.prompt, dict(self.fields).get("system"))


class Run(NamedTuple):
    requests: list[Request]
    replies: list[str]
    execution: Execution


Solver = Callable[[Request, list[str]], Awaitable[str]]
"""Gives the reply to a request, knowing the earlier replies of this run."""
Execute = Callable[[Callable[..., Awaitable[str]]], Awaitable[Execution]]
"""Runs the scaffold with the given `ask_solver`."""


class Recorder:
    """Once a few different runs have each used up the time limit, later ones end as timeouts without being tried."""

    def __init__(self, execute: Execute) -> None:
        self._execute = execute
        self._timed_out: set[tuple[str, ...]] = set()

    async def run(self, solver: Solver) -> Run:
        requests: list[Request] = []
        replies: list[str] = []

        async def ask(prompt: str, **fields: Any) -> str:
            requests.append(Request(prompt, tuple(sorted(fields.items()))))
            replies.append(await solver(requests[-1], replies))
            return replies[-1]

        if len(self._timed_out) >= MAX_TIMEOUTS:
            return Run([], [], Execution("timeout"))
        execution = await self._execute(ask)
        if execution.outcome == "timeout":
            self._timed_out.add(tuple(replies))
        return Run(requests, replies, execution)
