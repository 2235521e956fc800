"""Order the engine's requests, and give each a slot, so that a beginning which prompts share is read once.

A llama.cpp slot remembers its last prompt, and reads only what differs in the next. It does not look in other slots.
So a request either follows a similar one in its slot, or starts from a copy of that slot. llama.cpp compares the
tokens itself, so a wrong guess here costs time and never changes a prompt.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from itertools import count
from typing import Any

SLOTS = 12
RUNNING = 8  # the other slots keep what the next request of a unit may need
WORTH_SHARING = 40  # characters
QUICK = 8  # a request for at most this many tokens is worth waiting for
_CONSIDERED = 64  # waiting requests, the oldest first


@dataclass(eq=False)
class Slot:
    number: int
    text: str = ""
    busy: bool = False
    soon_free: bool = False
    last_used: int = 0


@dataclass(eq=False)
class Turn:
    """One request's wait for a slot."""

    text: str
    quick: bool
    granted: asyncio.Event = field(default_factory=asyncio.Event)
    slot: Slot | None = None
    source: Slot | None = None  # to be copied into `slot` first
    read_first: bool = False  # others wait for its prompt, and should not have to wait for its reply


class Slots:
    """`copy(source, target)` copies a slot. `read(request, slot)` has a slot read a request's prompt."""

    def __init__(
        self,
        copy: Callable[[int, int], Awaitable[None]],
        read: Callable[[dict[str, Any], int], Awaitable[None]],
        concurrency: int,
    ) -> None:
        self._copy = copy
        self._read = read
        self._slots = [Slot(number) for number in range(SLOTS)]
        self._waiting: list[Turn] = []
        self._running = 0
        self._most_running = min(RUNNING, concurrency)
        self._clock = count(1)

    @asynccontextmanager
    async def slot_for(self, request: dict[str, Any]) -> AsyncIterator[int]:
        turn = Turn(prompt_text(request), request["max_tokens"] <= QUICK)
        try:
            slot = await self._wait(turn, first_in_line=False)
            if turn.read_first:
                await self._read(request, slot.number)
                self._release(turn)
                slot = await self._wait(turn, first_in_line=True)
            yield slot.number
        finally:
            self._release(turn)

    async def _wait(self, turn: Turn, first_in_line: bool) -> Slot:
        turn.granted.clear()
        self._waiting.insert(0 if first_in_line else len(self._waiting), turn)
        self._grant_soon()
        await turn.granted.wait()
        assert turn.slot
        if turn.source:
            await self._copy(turn.source.number, turn.slot.number)
            turn.source.busy = False
            turn.source = None
            self._grant_soon()
        return turn.slot

    def _release(self, turn: Turn) -> None:
        if turn in self._waiting:
            self._waiting.remove(turn)
        if turn.source:
            turn.source.busy = False
        if turn.slot:
            turn.slot.busy = False
            turn.slot.last_used = next(self._clock)
            self._running -= 1
        turn.slot = turn.source = None
        self._grant_soon()

    def _grant_soon(self) -> None:
        """After a moment, so that requests which are made together are seen together."""
        asyncio.get_running_loop().call_later(0.002, self._grant)

    def _grant(self) -> None:
        while self._running < self._most_running and (idle := [slot for slot in self._slots if not slot.busy]):
            soon_free = [slot for slot in self._slots if slot.busy and slot.soon_free]
            ready = {}
            for turn in self._waiting[:_CONSIDERED]:
                shared = _most_shared(turn, idle)
                if _most_shared(turn, soon_free) < shared + WORTH_SHARING:
                    ready[turn] = shared
            if not ready:
                return
            self._start(max(ready, key=ready.__getitem__), idle)

    def _start(self, turn: Turn, idle: list[Slot]) -> None:
        self._waiting.remove(turn)
        best = max(idle, key=lambda slot: _shared(turn.text, slot.text))
        shared = _shared(turn.text, best.text)
        has_followers = any(
            _shared(turn.text, other.text) >= shared + WORTH_SHARING for other in self._waiting[:_CONSIDERED]
        )
        turn.read_first = has_followers and not turn.quick
        if turn.quick and shared >= len(best.text) / 2:
            slot = best
        else:
            slot = min(idle, key=lambda slot: slot.last_used)
            if shared >= _shared(turn.text, slot.text) + WORTH_SHARING:
                turn.source = best
                best.busy = best.soon_free = True
        slot.text = turn.text
        slot.busy = True
        slot.soon_free = turn.quick or turn.read_first
        turn.slot = slot
        self._running += 1
        turn.granted.set()


def prompt_text(request: dict[str, Any]) -> str:
    if "messages" not in request:
        return str(request["prompt"])
    template = " " * WORTH_SHARING  # stands for what the chat template puts before every conversation
    return template + "\n".join(f"{message['role'][0]}{message.get('content')}" for message in request["messages"])


def _shared(one: str, other: str) -> int:
    """The length of their common beginning, by bisection: prompts are long, and this is asked often."""
    low, high = 0, min(len(one), len(other))
    while low < high:
        middle = (low + high + 1) // 2
        if one.startswith(other[low:middle], low):
            low = middle
        else:
            high = middle - 1
    return low


def _most_shared(turn: Turn, slots: list[Slot]) -> int:
    return max((_shared(turn.text, slot.text) for slot in slots), default=0)
