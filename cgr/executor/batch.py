"""Play many scripted solvers against one scaffold in a single exchange with its child."""

from collections.abc import Callable
from contextlib import suppress

import msgspec

from .contract import Execution, Extract, Lost, Message, Stopped
from .jail.scripts import Card, Script
from .native import NativeInterpreter
from .returns import read_ending
from .scaffold import Extractor, read_field, solver_text

Played = tuple[list[str], Execution]
"""What the solver was shown in one run, and how the run ended."""
_decode_runs = msgspec.json.Decoder(list[tuple[list[int], msgspec.Raw]]).decode
_decode_ending = msgspec.json.Decoder(Message).decode
_OUTCOMES = {"returned": "returned", "error": "program_error"}


class Batch:
    """It handles ordinary runs only. At anything else it gives up for good, and the caller runs scripts one by one."""

    def __init__(self, interpreter: NativeInterpreter, card_for: Callable[[str], Card], extract: Extract) -> None:
        self.interpreter = interpreter
        self.card_for = card_for
        self.extract = extract
        self.works = interpreter.reusable
        self.extractor = Extractor(extract)
        self.prompts: list[str] = []  # in the order of the child's cards
        self.endings: dict[bytes, Execution] = {}

    async def play(self, scripts: list[Script]) -> list[Played] | None:
        if self.works:
            with suppress(Stopped, Lost, msgspec.DecodeError, LookupError):
                runs = _decode_runs(await self._converse(scripts))
                if len(runs) == len(scripts):
                    return [([self.prompts[card] for card in cards], self._read(bytes(end))) for cards, end in runs]
            await self.aclose()
        return None

    async def _converse(self, scripts: list[Script]) -> str:
        max_calls = self.interpreter.job.limits.max_calls
        most_prompts = len(self.prompts) + max_calls * len(scripts)
        message = await self.interpreter.start({"scripts": scripts, "max_calls": max_calls})
        while message.kind != "played":
            if message.kind == "extract_answer":
                message = await self.interpreter.resume(self.extractor.respond(message.text))
            elif message.kind == "ask_solver" and len(self.prompts) < most_prompts:
                fields = {name: read_field(name, value) for name, value in message.values.items()}
                self.prompts.append(solver_text(message.text, fields.get("system")))
                message = await self.interpreter.resume(self.card_for(self.prompts[-1]))
            else:
                raise Stopped("program_error", "sent a malformed message")
        return message.text

    def _read(self, ending: bytes) -> Execution:
        if ending not in self.endings:
            message = _decode_ending(ending)
            message = msgspec.structs.replace(message, kind=_OUTCOMES[message.kind])
            self.endings[ending] = read_ending(message, self.interpreter.job.options, self.extract)
        return self.endings[ending]

    async def aclose(self) -> None:
        self.works = False
        await self.interpreter.aclose()
