"""Real CPython in a child that the kernel confines."""

import json
import re
import sys
from contextlib import closing
from pathlib import Path
from typing import Any, Self

from .contract import (
    Cell,
    Exchange,
    Job,
    Limits,
    Message,
    Response,
    Stopped,
    choose_executor,
    despite_losses,
    out_of_time,
)
from .jail.scripts import Card
from .jail.values import MAX_SHOWN
from .processes import Child, ForkServer

SCIENCE = ["numpy", "sympy", "mpmath"]
USES_SCIENCE = re.compile("|".join(SCIENCE))
# Standard modules that need processes, signals, files, a network or a screen.
UNUSABLE = re.compile(
    r"(multiprocessing|concurrent\.futures\.process|subprocess|signal|_thread|tempfile|socket|urllib\.request"
    r"|tkinter|turtle)\b"
)
# A program that may change a module would find the change in its next run, so each of its runs gets a new child.
MAY_CHANGE_MODULES = re.compile(
    r"(?<!\bself)\.[^\W\d]\w*\s*[-+*/|]?=(?!=)"  # an assignment to an attribute
    r"|\bset(?!default)\w+\(|\bvars\(|__dict__|builtins|\b(sys|os)\."  # setattr, setcontext, set_printoptions
    r"|\b(import|from)\b.*\b(sys|os|decimal|logging|threading|concurrent|asyncio|uuid)\b"  # modules that hold state
)


class Bytecode:
    """Spares a scaffold that serves many items from being compiled for each. The parent never loads it."""

    def __init__(self) -> None:
        self.recent: dict[str, str] = {}

    def find(self, program: str) -> str | None:
        """None for a program that is new, and "" for one that has come again and should now be kept."""
        bytecode = self.recent.get(program)
        if bytecode is None:
            self.keep(program, "")
        return bytecode

    def keep(self, program: str, bytecode: str) -> None:
        self.recent[program] = bytecode
        if len(self.recent) > 32:
            del self.recent[next(iter(self.recent))]


class Native:
    def __init__(self) -> None:
        # Most scaffolds need neither numpy nor sympy, and a small server starts and forks much faster.
        self.light = ForkServer([])
        self.heavy = ForkServer(SCIENCE)
        self.bytecode = Bytecode()

    def server_for(self, source: str) -> ForkServer:
        return self.heavy if USES_SCIENCE.search(source) else self.light

    def offers(self, module: str) -> bool:
        package = module.partition(".")[0]
        return package in SCIENCE or (package in sys.stdlib_module_names and not UNUSABLE.match(module))

    def interpreter(self, job: Job, repeated: bool) -> "NativeInterpreter":
        reusable = repeated and not MAY_CHANGE_MODULES.search(job.program)
        return NativeInterpreter(self.server_for(job.program), job, reusable, self.bytecode)

    async def kernel(self, limits: Limits, seed: int, source: str) -> "NativeKernel":
        server = self.server_for(source)
        return NativeKernel(await server.fork(["cells", seed], limits, lasting=True), server is self.heavy)

    async def aclose(self) -> None:
        self.light.close()
        self.heavy.close()


class NativeInterpreter:
    def __init__(self, server: ForkServer, job: Job, reusable: bool, bytecode: Bytecode) -> None:
        self.server = server
        self.job = job
        self.reusable = reusable
        self.bytecode = bytecode
        self.child: Child | None = None
        self.ready = False  # the child has ended a run and can take another
        self.plays_scripts = False

    async def start(self, history: list[Exchange] | dict[str, Any]) -> Message:
        """In place of a history, a reusable child also takes scripts to play."""
        self.plays_scripts = isinstance(history, dict)
        if self.child and self.ready:
            self.child.renew()
            self.child.send(history)
            return await self._receive(self.child)
        await self.aclose()
        job = self.job
        bytecode = self.bytecode.find(job.program)
        order = ["scaffold", job.seed, job.program, bytecode, job.question, job.options, history]
        self.child = await self.server.fork(order, job.limits, lasting=self.reusable)
        if bytecode == "":
            first = await self.child.receive()  # it comes before the program has begun, so it cannot be forged
            if first.kind != "compiled":
                raise Stopped("invalid_program", first.text)
            self.bytecode.keep(job.program, first.text)
        return await self._receive(self.child)

    async def resume(self, response: Response | Card) -> Message:
        assert self.child
        self.child.send(response)
        return await self._receive(self.child)

    async def _receive(self, child: Child) -> Message:
        self.ready = False
        message = await child.receive()
        match message.kind:
            case "ask_solver" | "extract_answer":
                return message
            case "returned":
                self.ready = self.reusable
                return message
            case "played" if self.plays_scripts:
                self.ready = True
                return message
            case "error":
                self.ready = self.reusable
                return Message("program_error", message.text[:1000])
            case "timeout":
                raise out_of_time(self.job.limits)
            case "invalid_program" | "program_error" | "unsupported":
                raise Stopped(message.kind, message.text[:1000])
        raise Stopped("program_error", "sent a malformed message")

    async def aclose(self) -> None:
        if self.child:
            self.child.close()
            self.child = None


class NativeKernel:
    def __init__(self, child: Child, has_science: bool) -> None:
        self.child = child
        self.has_science = has_science
        self.cells = 0

    def suits(self, code: str) -> bool:
        return self.has_science or not USES_SCIENCE.search(code)

    async def execute(self, code: str) -> Cell:
        self.cells += 1
        self.child.renew()
        self.child.send([self.cells, code])
        message = await self.child.receive()
        output = message.text
        status, _, number = message.kind.partition(" ")
        if status not in ("ok", "error", "timeout", "unsupported") or number != str(self.cells):
            raise Stopped("program_error", "sent a malformed message")
        if status == "timeout":  # how much it had printed by then would differ from run to run
            output = f"TimeoutError: the cell {out_of_time(self.child.limits)}. Variables are kept."
        return Cell(output[: MAX_SHOWN + 1000], status)

    async def aclose(self) -> None:
        self.child.close()


class Worker:
    """Calls functions of a trusted, stand-alone source file on untrusted arguments, each in a confined child.

    The file is loaded once. Children may read `packages`, given by their import names.
    """

    def __init__(self, path: Path, packages: list[str]) -> None:
        self.server = ForkServer(packages, str(path.resolve()))

    async def __aenter__(self) -> Self:
        choose_executor("native")
        return self

    async def __aexit__(self, *_: object) -> None:
        self.server.close()

    async def call(self, function_name: str, args: list[Any], limits: Limits) -> Any:
        """The function's JSON result. TimeoutError if it passes a limit or crashes, RuntimeError if it raises."""

        async def attempt() -> Message:
            with closing(await self.server.fork(["call", 0, function_name, args], limits)) as child:
                return await child.receive()

        try:
            message = await despite_losses(attempt)
        except Stopped as stop:
            raise TimeoutError(f"{function_name} {stop}") from None
        if message.kind == "returned":
            return json.loads(message.text)
        failure = TimeoutError if message.kind == "exhausted" else RuntimeError
        raise failure(f"{function_name} failed: {message.text}")
