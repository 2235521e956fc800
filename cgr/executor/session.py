"""Cells that share state, and that outlive a timeout or a crash."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Self

from .contract import Cell, Kernel, Stopped, despite_losses


class Cells:
    """When a cell ends its process, or first needs numpy or sympy, a new process replays the earlier cells."""

    def __init__(self, start: Callable[[str], Awaitable[Kernel]]) -> None:
        self.start = start
        self.kernel: Kernel | None = None
        self.history: list[str] = []
        self.turn = asyncio.Lock()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        kernel, self.kernel = self.kernel, None
        if kernel:
            await kernel.aclose()

    async def execute(self, code: str) -> Cell:
        async with self.turn:
            return await despite_losses(lambda: self.attempt(code))

    async def attempt(self, code: str) -> Cell:
        if self.kernel and not self.kernel.suits(code):
            await self.aclose()
        replaying = self.kernel is None
        try:
            if self.kernel is None:
                self.kernel = await self.start("\n".join([*self.history, code]))
                for earlier in self.history:
                    await self.kernel.execute(earlier)
            replaying = False
            cell = await self.kernel.execute(code)
        except BaseException as failure:
            await self.aclose()
            if not isinstance(failure, Stopped):
                raise
            if replaying:
                self.history.clear()
            state = "All variables were lost." if replaying else "Variables are as they were before it."
            status = failure.outcome if failure.outcome in ("timeout", "unsupported") else "error"
            title = {"timeout": "TimeoutError", "unsupported": "NotImplementedError", "error": "RuntimeError"}[status]
            return Cell(f"{title}: the cell {failure}. {state}", status)
        self.history.append(code)
        return cell
