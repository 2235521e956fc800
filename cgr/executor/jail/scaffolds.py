"""Run a scaffold in this child."""

import _signal as signal  # type: ignore[import-not-found]
import marshal
import os
import sys
from typing import Any, NoReturn

from . import channel, replay, running
from .scripts import Card, Player, Script
from .source import compile_source, explain, failure, new_module
from .values import MAX_PRINTED, Printed, describe_fields, describe_return

MAX_BYTECODE = 500_000  # hexadecimal digits, well within a message


class Helpers:
    """`ask_solver` and `extract_answer` for one run. `history` has the parent's responses to the first requests."""

    def __init__(self, history: list[Any]) -> None:
        self.history = history
        self.answers: dict[str, str | None] = {}

    def request(self, kind: str, text: str, fields: dict[str, tuple[str, str]]) -> Any:
        if not isinstance(text, str):
            raise TypeError(f"{kind} takes text, not {type(text).__name__}")
        if self.history:
            asked, response = self.history.pop(0)
            if asked == text.encode(errors="replace").decode():
                return response
            self.history.clear()  # the program has gone another way, and must not get another prompt's reply
        channel.send(kind, text, fields)
        return channel.receive()

    def ask_solver(self, prompt: str, *, temperature: Any = None, max_tokens: Any = None, system: Any = None) -> str:
        fields = describe_fields(temperature=temperature, max_tokens=max_tokens, system=system)
        reply, answer = self.request("ask_solver", prompt, fields)
        self.answers[reply] = answer
        return reply

    def extract_answer(self, text: str) -> str | None:
        if not isinstance(text, str) or text not in self.answers:
            _, answer = self.request("extract_answer", text, {})
            self.answers[text] = answer
        return self.answers[text]


class ScriptedHelpers(Helpers):
    """For runs against scripts. The parent answers each new prompt with a card, and the scripts choose from it."""

    def __init__(self, max_calls: int) -> None:
        super().__init__([])
        self.max_calls = max_calls
        self.cards: dict[str | tuple[str, str], tuple[int, Card]] = {}
        self.begin([])

    def begin(self, script: Script) -> None:
        self.player = Player(script)
        self.asked: list[int] = []  # the cards, numbered as they came

    def request(self, kind: str, text: str, fields: dict[str, tuple[str, str]]) -> Any:
        if kind != "ask_solver" or not isinstance(text, str):
            return super().request(kind, text, fields)
        if len(self.asked) == self.max_calls:
            os._exit(0)  # the parent runs the scripts again one by one, and keeps its own count
        key = (text, repr(fields)) if fields else text
        if key not in self.cards:
            self.cards[key] = len(self.cards), super().request(kind, text, fields)
        number, card = self.cards[key]
        self.asked.append(number)
        return self.player.respond(card)


def run_scaffold(
    timeout: float, seed: int, program: str, bytecode: str | None, question: str, options: Any, order: Any
) -> NoReturn:
    """Run the program, and again at each further order: a history for one run, or scripts for many."""
    signal.setitimer(signal.ITIMER_PROF, timeout)  # its signal ends the process, even inside a C function
    code = load(program, bytecode)

    def run(helpers: Helpers) -> tuple[Any, ...]:
        replay.begin(seed)
        replay.clock.sleep_allowance = timeout
        sys.stdout = sys.stderr = Printed(MAX_PRINTED, flooded)
        names = new_module("scaffold")
        names.update(ask_solver=helpers.ask_solver, extract_answer=helpers.extract_answer)
        return call_solve(code, names, question, dict(options))

    scripted = None
    while True:
        if isinstance(order, list):
            channel.send(*run(Helpers(order)))
        else:
            scripted = scripted or ScriptedHelpers(order["max_calls"])
            runs = []
            for script in order["scripts"]:
                scripted.begin(script)
                runs.append((scripted.asked, run(scripted)))
                forget_run()
            channel.send("played", channel.encode(runs))
        order = channel.receive()
        signal.setitimer(signal.ITIMER_PROF, timeout)
        forget_run()


def forget_run() -> None:
    vars(sys.modules["scaffold"]).clear()


def load(program: str, bytecode: str | None) -> Any:
    """Use the bytecode that an earlier child made. If it is empty, the parent asks for it; if None, it needs none."""
    running.source = program
    if bytecode:
        return marshal.loads(bytes.fromhex(bytecode))
    try:
        code = compile_source(program, "<scaffold>")
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        channel.finish("invalid_program", explain(error, "<scaffold>"))
    if bytecode is not None:
        made = marshal.dumps(code).hex()
        channel.send("compiled", made if len(made) < MAX_BYTECODE else "")
    return code


def flooded() -> None:
    channel.finish("program_error", f"printed more than {MAX_PRINTED:,} characters")


def call_solve(code: Any, names: dict[str, Any], question: str, options: dict[str, str]) -> tuple[Any, ...]:
    """The message that says how the program ended. After "returned" or "error" this child can run it again."""
    try:
        exec(code, names)
        try:
            returned = names.get("solve")(question, options)  # type: ignore[misc]
        except TypeError as error:
            if error.__traceback__ and error.__traceback__.tb_next:
                raise
            return "invalid_program", "the program must define solve(question, options)"
        return "returned", "", describe_return(returned)
    except MemoryError as error:
        return "program_error", explain(error, "<scaffold>")
    except BaseException as error:
        return failure(error, "<scaffold>")
