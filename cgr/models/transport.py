"""The HTTP client that we give to the `openai` package.

Its own aiohttp client passes each request through all of httpx (cookies, redirects, streams) and then all of aiohttp,
and that was most of our CPU time per call. This one hands the request straight to aiohttp.
"""

from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
import httpx2

CONNECT_SECONDS = 20
IDLE_SECONDS = 4  # llama.cpp and vLLM close an idle connection after 5


class NoConnection(Exception):
    """Nothing listens there, as opposed to a server that broke off."""


class Transport(httpx2.AsyncClient):
    """For the host of `url` alone. It follows no redirect, so a key goes nowhere else."""

    def __init__(self, url: str, read_seconds: float | None) -> None:
        super().__init__(transport=httpx2.AsyncBaseTransport(), trust_env=False)
        self._proxy = _proxy_for(url)
        self._parsed_urls: dict[str, httpx2.URL] = {}
        certificates = httpx2.create_ssl_context() if url.startswith("https") else True
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=IDLE_SECONDS, ssl=certificates),
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS, sock_read=read_seconds),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    def build_request(self, method: str, url: Any, **given: Any) -> httpx2.Request:
        if url not in self._parsed_urls:
            self._parsed_urls[url] = httpx2.URL(url, params=given["params"]) if given["params"] else httpx2.URL(url)
        content = given.get("content")
        return httpx2.Request(
            method,
            self._parsed_urls[url],
            headers=given["headers"],
            stream=httpx2.ByteStream(content or b""),
            extensions={"content": content},
        )

    async def send(self, request: httpx2.Request, **_: Any) -> httpx2.Response:
        try:
            async with self._session.request(
                request.method,
                str(request.url),
                headers=request.headers.multi_items(),
                data=request.extensions["content"],
                proxy=self._proxy,
                allow_redirects=False,
            ) as response:
                content = await response.read()
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise NoConnection(str(error)) from None
        waits = {name: response.headers[name] for name in ("retry-after", "retry-after-ms") if name in response.headers}
        return httpx2.Response(response.status, headers=waits, content=content, request=request)

    async def aclose(self) -> None:
        await self._session.close()


def _proxy_for(url: str) -> str | None:
    """As HTTP_PROXY, HTTPS_PROXY, ALL_PROXY and NO_PROXY say, but never for this machine."""
    parts = urlsplit(url)
    if parts.hostname in ("127.0.0.1", "localhost", "::1") or proxy_bypass(parts.netloc):
        return None
    proxies = getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy
