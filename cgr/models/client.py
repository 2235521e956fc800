"""Send requests to one model: on its least busy server, with retries, at a concurrency that it can bear."""

import asyncio
import random
import time
import warnings
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

from cgr.common.errors import CgrError
from cgr.models import names, refusals, wire
from cgr.models.connection import Connection
from cgr.models.engine import Engine
from cgr.models.faults import Fault
from cgr.models.masking import secrets_in
from cgr.models.server import Server
from cgr.models.spec import Model
from cgr.settings import Settings
from cgr.study.records import Reply

PATIENCE = 600.0  # seconds that a model may load for, or that a server may ask us to wait
MAX_FAILURES = 25  # calls in a row that were given up, before the run stops
MAX_CHANGES = 8  # to the fields of one request


class ApiError(Exception):
    """One call failed for good. Its unit is left unscored, and the next run tries it again."""


class Overflow(Exception):
    """The server's words for a prompt and a limit that do not fit its context."""

    def __init__(self, said: str, limit: int) -> None:
        self.said = said
        self.limit = limit


class Throttle:
    """Requests in flight: cut when the server says that it is busy, and raised again as replies come."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._limit = float(most)
        self._cut_at = 0.0
        self._slots = asyncio.Semaphore(most)
        self._withheld = 0

    async def __aenter__(self) -> None:
        await self._slots.acquire()

    async def __aexit__(self, *_: object) -> None:
        self._withheld += 1
        while self._withheld > self._most - int(self._limit):
            self._withheld -= 1
            self._slots.release()

    def cut(self, sent_at: float) -> None:
        if sent_at > self._cut_at:  # requests already under way at the last cut say nothing new
            self._limit = max(1.0, self._limit * 0.7)
            self._cut_at = time.monotonic()

    def grow(self) -> None:
        self._limit = min(self._most, self._limit + 1 / self._limit)


class Client:
    """`note` hears what the server says of the model, whenever that is news. `permit` may veto a request."""

    def __init__(
        self, model: Model, settings: Settings, note: Callable[[dict[str, Any]], None], permit: Callable[[], None]
    ) -> None:
        self.model = model
        self._settings = settings
        self._note = note
        self._permit = permit
        self._keys = model.api_keys()
        self._engine = None if model.url else Engine(model, settings)
        self._servers: dict[str, Server] = {}
        self._throttle = Throttle(settings.concurrency)
        self._changes: list[refusals.Change] = []  # those that made the server take a request
        self._noted: set[tuple[Any, ...]] = set()
        self._failures = 0

    async def complete(self, request: dict[str, Any]) -> Reply:
        """A reply, or else ApiError or CgrError.

        Its finish is `context_overflow` if the prompt can never fit, and `filtered` if a content filter stopped it.
        """
        limit = request["max_tokens"]
        prompt_tokens = None
        fits = False
        while limit:
            try:
                return await self._send(request, limit)
            except Overflow as overflow:
                said, limit = overflow.said, min(limit, overflow.limit)
            room = refusals.room_left(said, limit, prompt_tokens)
            if room is None and not fits:
                try:  # a reply of one token shows whether the prompt fits at all, and how long it is
                    prompt_tokens = (await self._send(request, 1)).prompt_tokens
                except Overflow:
                    break
                fits = True
                room = refusals.room_left(said, limit, prompt_tokens)
            limit = limit // 2 if room is None else room
        return Reply("", "context_overflow", prompt_tokens=0, completion_tokens=0)

    async def served_file(self) -> str | None:
        """The name of the .gguf file that its llama-servers say they serve, if they all say the same. No model runs."""
        files = {await self._server(url, key).served_file() for url, key in self._keys.items()}
        return files.pop() if len(files) == 1 else None

    async def _send(self, request: dict[str, Any], limit: int) -> Reply:
        """Try until the server answers, or until there is no use in trying."""
        began = time.monotonic()
        tries = 0
        while True:
            async with self._turn(request) as (server, placed):
                sent_at = time.monotonic()
                try:
                    return await self._ask(server, placed, limit)
                except Fault as caught:
                    fault = caught
                if fault.remedy in ("slow_down", "timed_out"):
                    self._throttle.cut(sent_at)
            if fault.remedy == "filtered":
                return Reply("", "filtered", prompt_tokens=0, completion_tokens=0)
            self._raise_if_hopeless(fault, server.connection.describe(fault), tries, began)
            if fault.remedy == "timed_out":
                warnings.warn(f"Asking {self.model.label} again from the start, after {fault}", stacklevel=1)
            backoff = min(15, 0.1 * 2 ** min(tries, 8)) * random.uniform(0.5, 1)
            await asyncio.sleep(max(fault.retry_after, backoff))
            tries += 1

    @asynccontextmanager
    async def _turn(self, request: dict[str, Any]) -> AsyncIterator[tuple[Server, dict[str, Any]]]:
        """Wait until the request may be sent. Gives the server, and the request with its slot on the engine."""
        if self._engine:
            engine = await self._engine.server(request)
            async with engine.slots.slot_for(request) as slot, self._throttle:
                yield engine, request | {"id_slot": slot}
        else:
            async with self._throttle:
                yield self._least_busy(), request

    async def _ask(self, server: Server, request: dict[str, Any], limit: int) -> Reply:
        """Ask once, and again with each field changed that the server refuses."""
        guesses: list[refusals.Change] = []
        while True:
            self._permit()
            body = {**request, "max_tokens": limit}
            server.prepare(body)
            body = refusals.changed(body, self._changes + guesses)
            try:
                reply = await server.ask(body)
            except Fault as fault:
                if fault.remedy == "overflow":
                    raise Overflow(fault.said, body.get("max_tokens") or body["max_completion_tokens"]) from None
                change = refusals.change_for(fault.said, body) if fault.remedy == "adjust" else None
                if change is None or len(guesses) == MAX_CHANGES:
                    raise
                guesses.append(change)
            else:
                self._keep(guesses)
                return self._accept(request, body, reply)

    def _raise_if_hopeless(self, fault: Fault, cause: str, tries: int, began: float) -> None:
        retries = self._settings.retries
        if fault.remedy == "stop" or fault.retry_after > PATIENCE:
            raise CgrError(f"Stopped, because {self.model.label} cannot be used at {cause}")
        reached = self._engine or any(server.connection.reached for server in self._servers.values())
        if tries >= min(3, retries) and not reached:
            raise CgrError(f"Cannot connect to {cause}. Is the server running, and is the URL right?")
        if fault.remedy != "adjust":
            passes_in_time = fault.remedy == "wait" or (fault.remedy == "slow_down" and not self._engine)
            if tries < retries or (passes_in_time and retries > 0 and time.monotonic() - began < PATIENCE):
                return
        self._failures += 1
        if self._failures >= MAX_FAILURES:
            raise CgrError(f"Stopped after {MAX_FAILURES} failed calls in a row. The last was to {cause}")
        raise ApiError(cause)

    def _server(self, url: str, key: str | None) -> Server:
        if url not in self._servers:
            connection = Connection(url, key, self._settings.request_timeout, secrets_in(self.model.extra))
            self._servers[url] = Server(connection)
        return self._servers[url]

    def _least_busy(self) -> Server:
        servers = [self._server(url, key) for url, key in self._keys.items()]
        now = time.monotonic()
        return min(servers, key=lambda s: (s.connection.dead_until > now, s.in_flight, random.random()))

    def _keep(self, changes: list[refusals.Change]) -> None:
        """Make these changes to all later requests too."""
        for change in changes:
            if change in self._changes:
                continue
            self._changes.append(change)
            if change.field == "temperature":
                result = "are not greedy" if change.refused_value == 0 else "are sampled at its own"
                warnings.warn(
                    f"{self.model.label} refuses a temperature of {change.refused_value:g}, so its replies {result}.",
                    stacklevel=1,
                )

    def _accept(self, request: dict[str, Any], body: dict[str, Any], reply: Reply) -> Reply:
        self._failures = 0
        self._throttle.grow()
        if body != request:
            reply.adjusted = {name: body.get(name) for name in request | body if body.get(name) != request.get(name)}
        if not body.get("logprobs"):
            reply.logprobs = None
        if reply.model and reply.model.endswith(".gguf"):
            reply.model = names.without_folders(reply.model)
        news = (reply.model, reply.provider, len(self._changes))
        if news not in self._noted:
            self._note_served(reply)
            self._noted.add(news)
        if wire.was_truncated(request, reply):
            warnings.warn(
                f"The server of {self.model.label} cuts long prompts. Raise its window, and use a new label.",
                stacklevel=1,
            )
            reply.finish = "context_overflow"
        return reply

    def _note_served(self, reply: Reply) -> None:
        asked = self.model.served_as or self.model.name
        if reply.model and not self._engine and reply.model != asked and names.is_another_model(asked, reply.model):
            raise CgrError(
                f"Asked for the model {asked!r}, but {reply.model!r} answered. Load the right one; or, if they are "
                "the same, ask for it by the server's name or set `served_as` in params/models.yaml."
            )
        refused = sorted({change.field for change in self._changes})
        facts = self._engine.facts if self._engine else {}
        self._note({"model": reply.model, "provider": reply.provider, "refused": refused, **facts})

    async def __aenter__(self) -> "Client":
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._engine:
            await self._engine.stop()
        for server in self._servers.values():
            await server.connection.close()
