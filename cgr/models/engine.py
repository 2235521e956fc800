"""The embedded llama.cpp engine, as a child process that starts at the first call and ends with the run."""

import asyncio
import os
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from cgr.common.errors import CgrError
from cgr.models.connection import Connection
from cgr.models.faults import Fault
from cgr.models.server import Server
from cgr.models.slots import Slots, prompt_text
from cgr.models.spec import Model
from cgr.settings import Settings
from cgr.study.records import Reply

MAX_STARTS = 4
TUNING = {
    "GOMP_SPINCOUNT": "5000",  # threads that spin for long collapse when another job shares the cores
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",  # the context is set up and read faster in huge pages
}


class EngineServer(Server):
    """The llama.cpp server inside the engine. `folder` is where it saves a slot."""

    def __init__(self, connection: Connection, folder: str, concurrency: int) -> None:
        super().__init__(connection)
        self.slots = Slots(self._copy, self._read, concurrency)
        self._folder = folder

    async def ask(self, body: dict[str, Any]) -> Reply:
        reply = await super().ask(body)
        if "messages" in body and body["messages"][-1]["role"] != "assistant":
            reply.text = reply.text.lstrip("\n")  # llama.cpp passes on the line break that ends SmolLM3's template
        return reply

    async def _copy(self, source: int, target: int) -> None:
        slots = self.connection.url.removesuffix("/v1") + "/slots"
        file = {"filename": f"slot{target}"}
        if await self.connection.look_up(f"{slots}/{source}?action=save", file):
            await self.connection.look_up(f"{slots}/{target}?action=restore", file)
        Path(self._folder, file["filename"]).unlink(missing_ok=True)

    async def _read(self, body: dict[str, Any], slot: int) -> None:
        with suppress(Fault):  # the request itself will meet it again
            await self.ask(body | {"id_slot": slot, "max_tokens": 1})


class Engine:
    def __init__(self, model: Model, settings: Settings) -> None:
        self.facts: dict[str, Any] = {}  # its version, for the manifest
        self._model = model
        self._settings = settings
        self._process: asyncio.subprocess.Process | None = None
        self._servers: list[EngineServer] = []  # one for each start
        self._folder = ""
        self._error = ""
        self._lock = asyncio.Lock()

    async def server(self, request: dict[str, Any]) -> EngineServer:
        """An engine that has died is started again. It is tuned for requests like the one that starts it."""
        async with self._lock:
            if not self._error and (self._process is None or self._process.returncode is not None):
                await self._start(len(prompt_text(request)))
        if self._error:
            raise CgrError(f"The embedded engine cannot run {self._model.id}: {self._error}")
        return self._servers[-1]

    async def _start(self, prompt_length: int) -> None:
        if len(self._servers) == MAX_STARTS:
            self._error = "it keeps dying, which is usually lack of memory. Free some and run this again."
            return
        self._folder = self._folder or tempfile.mkdtemp(prefix="cgr-engine-")
        self._process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "cgr.models.serve", self._model.id),
            stdin=asyncio.subprocess.PIPE,  # it exits when this closes, however we end
            stdout=asyncio.subprocess.PIPE,
            start_new_session=True,
            env={**TUNING, **os.environ},
        )
        assert self._process.stdin and self._process.stdout
        key = os.urandom(24).hex()
        given = {
            "key": key,
            "thinking": self._model.thinking,
            "folder": self._folder,
            "under_dask": "distributed" in sys.modules,
            "prompt_length": prompt_length,
        }
        self._process.stdin.write(msgspec.json.encode(given) + b"\n")
        line = await self._process.stdout.readline()
        crashed = {"error": "llama.cpp stopped while loading it. Check the file and the free memory."}
        self.facts = msgspec.json.decode(line) if line else crashed
        self._error = self.facts.pop("error", "")
        if not self._error:
            # On a CPU a long reply can take hours, and asking again would take as long.
            connection = Connection(self.facts.pop("url"), key, timeout=None, secrets=())
            self._servers.append(EngineServer(connection, self._folder, self._settings.concurrency))

    async def stop(self) -> None:
        if self._process:
            with suppress(ProcessLookupError):
                self._process.kill()
            await self._process.wait()
            shutil.rmtree(self._folder, ignore_errors=True)
        for server in self._servers:
            await server.connection.close()
