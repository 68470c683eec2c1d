"""One URL of a DSH with its login, and HTTP requests to it."""

import asyncio
import functools
import re
import ssl
from typing import Any

import httpx
import msgspec
import truststore

from dsh_rebound.dsh.address import Address
from dsh_rebound.dsh.api.errors import DshTimedOut, DshUnreachable

# A connection that is kept open could be one to the last boot.
_LIMITS = httpx.Limits(max_connections=8, max_keepalive_connections=0)
_BAD_GATEWAY = (502, 503, 504)
_ESCAPE = re.compile(rb"(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f]..")


def decode(text: bytes | str) -> Any:
    """Read DSH's JSON. JavaScript may cut text inside an emoji, and such a half is replaced."""
    text = text if isinstance(text, bytes) else text.encode()
    if rb"\ud" in text:
        text = _ESCAPE.sub(lambda m: m[1] or rb"\ufffd", text)
    return msgspec.json.decode(text)


@functools.cache
def _tls(*, verify: bool) -> ssl.SSLContext:
    if verify:
        return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return httpx.create_ssl_context(verify=False)


class Route:
    def __init__(self, address: Address) -> None:
        self.address = address
        self.cookie = ""

    @property
    def tls(self) -> ssl.SSLContext:
        """Certificates on loopback are mostly self-signed, and nothing can intercept it."""
        return _tls(verify=not self.address.loopback)

    @functools.cached_property
    def _transport(self) -> httpx.AsyncHTTPTransport:
        """Unlike httpx's client, it keeps no cookies, follows no redirect and uses no proxy."""
        return httpx.AsyncHTTPTransport(verify=self.tls, limits=_LIMITS)

    async def request(
        self, path: str, body: Any = None, *, seconds: float = 30, login: bool = True
    ) -> httpx.Response:
        """A GET, or a POST of `body` as JSON."""
        headers = {b"cookie": self.cookie.encode()} if login and self.cookie else {}
        if content := b"" if body is None else msgspec.json.encode(body):
            headers[b"content-type"] = b"application/json"
        method, url = "POST" if content else "GET", self.address.url + path
        try:
            async with asyncio.timeout(seconds):
                request = httpx.Request(method, url, headers=headers, content=content)
                response = await self._transport.handle_async_request(request)
                try:
                    await response.aread()
                finally:
                    await response.aclose()
        except TimeoutError:
            raise DshTimedOut(self.address, seconds) from None
        except httpx.ProtocolError:  # its message may quote the cookie
            raise DshUnreachable(self.address, "no whole HTTP answer came") from None
        except (httpx.RequestError, httpx.InvalidURL, OSError) as error:
            raise DshUnreachable(self.address, str(error) or type(error).__name__) from error
        if response.status_code in _BAD_GATEWAY:
            raise DshUnreachable(self.address, "its proxy can't reach DSH")
        return response
