"""Run a scaffold: answer its requests, count them where it cannot interfere, and remember where each answer led."""

import asyncio
import math
from dataclasses import dataclass, field
from typing import Any, Self

from .contract import (
    Ask,
    Exchange,
    Execution,
    Extract,
    Interpreter,
    Limits,
    Message,
    Response,
    Stopped,
    Value,
    despite_losses,
)
from .returns import read_ending

MAX_EXTRACTIONS = 1000  # calls of extract_answer on text other than the solver's replies
MAX_EXTRACTED = 1_000_000  # characters in those calls
MAX_TEMPERATURE = 2  # servers refuse more, and their refusal would pass for their own fault
MAX_TOKENS = 1_000_000
REQUESTS = ("ask_solver", "extract_answer")


@dataclass(slots=True)
class Step:
    """What the scaffold does after some responses, and the step that each next response has led to."""

    message: Message
    after: dict[Response, "Step"] = field(default_factory=dict)


class Scaffold:
    """One program on one item, to be run any number of times. Runs take turns.

    A program's randomness and clock replay, so the same responses always lead the same way. The interpreter is
    needed only from the first response that is new at its place.
    """

    def __init__(self, interpreter: Interpreter, options: dict[str, str], limits: Limits) -> None:
        self.interpreter = interpreter
        self.options = options
        self.limits = limits
        self.first: Step | None = None
        self.turn = asyncio.Lock()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.interpreter.aclose()

    async def run(self, ask: Ask, extract: Extract) -> Execution:
        """What `ask` raises ends the run and passes through: the program never sees it."""
        try:
            async with self.turn:
                ending = await self._converse(Helpers(ask, extract, self.limits))
        except Stopped as stop:
            ending = Message(stop.outcome, str(stop))
        return read_ending(ending, self.options, extract)

    async def _converse(self, helpers: "Helpers") -> Message:
        history: list[Exchange] = []
        running = self.first is None
        if self.first is None:
            self.first = Step(await self._advance(history, running=False))
        step = self.first
        while step.message.kind in REQUESTS:
            response = await helpers.respond(step.message)
            history.append((step.message.text, response))
            if response not in step.after:
                step.after[response] = Step(await self._advance(history, running))
                running = True
            step = step.after[response]
        return step.message

    async def _advance(self, history: list[Exchange], running: bool) -> Message:
        """The program's next message. If its process is lost, a new one catches up without asking again."""

        async def attempt() -> Message:
            nonlocal running
            if running:
                running = False
                return await self.interpreter.resume(history[-1][1])
            return await self.interpreter.start(history)

        try:
            return await despite_losses(attempt)
        except Stopped as stop:
            await self.interpreter.aclose()
            return Message(stop.outcome, str(stop))


class Extractor:
    """The parent's side of `extract_answer`, on text other than the solver's replies."""

    def __init__(self, extract: Extract) -> None:
        self.extract = extract
        self.calls = 0
        self.characters = 0

    def respond(self, text: str) -> Response:
        self.calls += 1
        self.characters += len(text)
        if self.calls > MAX_EXTRACTIONS or self.characters > MAX_EXTRACTED:
            raise Stopped("program_error", "called extract_answer on too much text")
        return "", self.extract(text)


class Helpers:
    """The parent's side of `ask_solver` and `extract_answer`, for one run."""

    def __init__(self, ask: Ask, extract: Extract, limits: Limits) -> None:
        self.ask = ask
        self.extract = extract
        self.limits = limits
        self.calls = 0
        self.extractor = Extractor(extract)

    async def respond(self, request: Message) -> Response:
        if request.kind == "extract_answer":
            return self.extractor.respond(request.text)
        fields = {name: read_field(name, value) for name, value in request.values.items()}
        self.calls += 1
        if self.calls > self.limits.max_calls:
            raise Stopped("call_limit", f"called the solver more than {self.limits.max_calls} times")
        reply = await self.ask(request.text, **fields)
        return reply, self.extract(reply)


def solver_text(prompt: str, system: str | None) -> str:
    """All that the solver reads in one call."""
    return f"{system}\n{prompt}" if system else prompt


def read_field(name: str, value: Value) -> Any:
    """A setting that the program gave to `ask_solver`."""
    try:
        number = float(value.text) if value.kind == "number" else math.nan
    except ValueError:
        number = math.nan
    if name == "system" and value.kind == "text":
        return value.text
    if name == "temperature" and 0 <= number <= MAX_TEMPERATURE:
        return number
    if name == "max_tokens" and 1 <= number <= MAX_TOKENS and number.is_integer():
        return int(number)
    wanted = {
        "system": "text",
        "temperature": f"a number from 0 to {MAX_TEMPERATURE}",
        "max_tokens": f"a whole number from 1 to {MAX_TOKENS:,}",
    }
    if name not in wanted:
        raise Stopped("program_error", "sent a malformed message")
    raise Stopped("program_error", f"ask_solver's {name} must be {wanted[name]}")
