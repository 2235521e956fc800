"""Real CPython in a child that the kernel confines."""

import json
import re
from contextlib import closing
from pathlib import Path
from typing import Any, Self

import msgspec

from .contract import Cell, Helpers, Limits, Stopped, choose_executor, despite_losses, out_of_time
from .jail.values import MAX_SHOWN
from .processes import Child, ForkServer

SCIENCE = ["numpy", "sympy", "mpmath"]
USES_SCIENCE = re.compile("|".join(SCIENCE))


class Native:
    def __init__(self) -> None:
        # Most scaffolds need neither numpy nor sympy, and a small server starts and forks much faster.
        self.light, self.heavy = ForkServer([]), ForkServer(SCIENCE)

    def server_for(self, source: str) -> ForkServer:
        return self.heavy if USES_SCIENCE.search(source) else self.light

    async def solve(
        self, program: str, question: str, options: dict[str, str], helpers: Helpers, seed: int
    ) -> list[tuple[str, str]]:
        server = self.server_for(program)
        with closing(await server.fork("scaffold", helpers.limits, seed, program, question, options)) as child:
            while True:
                match await child.receive():
                    case "ask_solver", prompt:
                        child.send(await helpers.ask_solver(prompt))
                    case "extract_answer", text:
                        child.send(helpers.extract_answer(text))
                    case "returned", values:
                        try:
                            return msgspec.json.decode(values, type=list[tuple[str, str]])
                        except msgspec.DecodeError:
                            return []
                    case ("invalid_program" | "program_error") as outcome, reason:
                        raise Stopped(outcome, reason[:1000])
                    case _:
                        raise Stopped("program_error", "sent a malformed message")

    async def kernel(self, limits: Limits, seed: int, source: str) -> "NativeKernel":
        server = self.server_for(source)
        return NativeKernel(await server.fork("cells", limits, seed), server is self.heavy)

    async def aclose(self) -> None:
        self.light.close()
        self.heavy.close()


class NativeKernel:
    def __init__(self, child: Child, has_science: bool) -> None:
        self.child, self.has_science, self.cells = child, has_science, 0

    def suits(self, code: str) -> bool:
        return self.has_science or not USES_SCIENCE.search(code)

    async def execute(self, code: str) -> Cell:
        self.cells += 1
        self.child.renew()
        self.child.send([self.cells, code])
        label, output = await self.child.receive()
        status, _, number = label.partition(" ")
        if status not in ("ok", "error", "timeout") or number != str(self.cells):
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

        async def attempt() -> tuple[str, str]:
            with closing(await self.server.fork("call", limits, 0, function_name, args)) as child:
                return await child.receive()

        try:
            kind, text = await despite_losses(attempt)
        except Stopped as stop:
            raise TimeoutError(f"{function_name} {stop}") from None
        if kind != "returned":
            raise (TimeoutError if kind == "exhausted" else RuntimeError)(f"{function_name} failed: {text}")
        return json.loads(text)
