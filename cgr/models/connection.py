"""HTTP to one URL, through the `openai` package. The key and any credential in the URL stay in here."""

import asyncio
import time
from base64 import b64encode
from collections.abc import Iterable
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import msgspec

from cgr.models.faults import Fault, classify
from cgr.models.masking import mask, secrets_in
from cgr.models.spec import OPENAI_HOST, public_url

LOOKUP_SECONDS = 5.0
# `openai` makes a deep copy of its default for each option that is left out, at every call.
_OPTIONS: Any = {"headers": {}, "params": {}, "max_retries": 0, "timeout": None, "security": {"bearer_auth": True}}


class Connection:
    def __init__(self, url: str, key: str | None, timeout: float | None, secrets: Iterable[str]) -> None:
        import openai

        from cgr.models.transport import NoConnection, Transport

        parts = urlsplit(url)
        self.url = public_url(url).rstrip("/")
        self.host = parts.hostname
        self.reached = False  # whether anything has ever answered here
        self.dead_until = 0.0
        self._timeout = timeout
        self._no_connection = NoConnection
        self._status_error = openai.APIStatusError
        query = dict(parse_qsl(parts.query))
        self._secrets = [*secrets, *secrets_in(query), *(value for value in query.values() if len(value) >= 8)]
        headers = {"Content-Type": "application/json", "User-Agent": "cgr"}
        if parts.username or parts.password:
            user, password = unquote(parts.username or ""), unquote(parts.password or "")
            login = b64encode(f"{user}:{password}".encode()).decode()
            self._secrets += [login, password or user]
            if not key:
                headers["Authorization"] = f"Basic {login}"
        if key:
            self._secrets.append(key)

        class OtherServer(openai.AsyncOpenAI):
            """The usual headers hold OPENAI_* variables, which are for OpenAI alone, and are slow to build."""

            default_headers: Any = headers

        self._api = (openai.AsyncOpenAI if self.host == OPENAI_HOST else OtherServer)(
            base_url=self.url,
            api_key=key or "none",
            default_query=query or None,
            max_retries=0,
            timeout=None,
            http_client=Transport(self.url, timeout),
        )

    async def post(self, url: str, body: dict[str, Any]) -> bytes:
        """The body of a successful response. Anything else is a Fault."""
        try:
            content = await self._api.post(url, cast_to=bytes, content=msgspec.json.encode(body), options=_OPTIONS)
        except self._status_error as error:
            self.reached = True
            raise classify(error.status_code, error.response.text, error.response.headers) from None
        except Exception as error:  # a connection can break in many ways
            if not isinstance(error, self._no_connection):
                self.reached = True
            self.dead_until = time.monotonic() + 5
            if self._timeout and isinstance(error, TimeoutError):
                advice = "If the server is only slow, raise `request_timeout` or lower `concurrency`."
                raise Fault("timed_out", f"no reply within {self._timeout:g} s. {advice}") from None
            raise Fault("retry", f"no reply ({type(error).__name__}: {error})") from None
        self.reached = True
        return content

    async def look_up(self, url: str, question: dict[str, Any] | None = None) -> dict[str, Any]:
        """The JSON object at `url`, which is empty after any failure. No model runs for this."""
        try:
            if question:
                content = await self.post(url, question)
            else:
                content = await asyncio.wait_for(self._api.get(url, cast_to=bytes), LOOKUP_SECONDS)
            return msgspec.json.decode(content, type=dict[str, Any])
        except Exception:
            return {}

    def describe(self, fault: Fault) -> str:
        return f"{self.url}: {mask(str(fault)[:3000], self._secrets)[:500]}"

    async def close(self) -> None:
        await self._api.close()
