"""One HTTP exchange on a connection of its own.

On the bare protocol library: a whole client takes a quarter of the keeper's start to import.
"""

import asyncio
import functools
import ssl
from typing import Any

import h11
import msgspec
import truststore

from dsh_rebound.dsh.address import Address, login_among


class Response(msgspec.Struct):
    status: int = 0
    login: str = ""
    """DSH's cookie, if the response sets it."""
    content: bytes = b""


@functools.cache
def _context(*, verify: bool) -> ssl.SSLContext:
    if verify:
        return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def tls(address: Address) -> ssl.SSLContext | None:
    """Nothing can come between two ends of loopback, where certificates are mostly self-signed."""
    return _context(verify=not address.loopback) if address.scheme == "https" else None


async def exchange(address: Address, path: str, body: Any, cookie: str) -> Response:
    """A GET, or a POST of `body` as JSON. Every failure is an OSError."""
    content = b"" if body is None else msgspec.json.encode(body)
    headers = {"host": address.authority, "connection": "close"}
    if cookie:
        headers["cookie"] = cookie
    if content:
        headers |= {"content-type": "application/json", "content-length": str(len(content))}
    fields = [(name.encode(), value.encode()) for name, value in headers.items()]
    wire, response, chunks = h11.Connection(h11.CLIENT), Response(), []
    reader, writer = await asyncio.open_connection(address.host, address.port, ssl=tls(address))
    try:
        method = "POST" if content else "GET"
        head = h11.Request(method=method, target=address.path + path, headers=fields)
        writer.write(wire.send(head) + wire.send(h11.Data(content)))
        while not isinstance(event := wire.next_event(), h11.EndOfMessage):
            if isinstance(event, h11.Response):
                response.status = event.status_code
                given = (value for name, value in event.headers if name == b"set-cookie")
                response.login = login_among(value.decode(errors="replace") for value in given)
            elif isinstance(event, h11.Data):
                chunks.append(event.data)
            elif event is h11.NEED_DATA:
                wire.receive_data(await reader.read(1 << 16))
    except h11.ProtocolError as error:  # its own words may quote the cookie
        raise ConnectionError("no whole HTTP answer came") from error
    finally:
        writer.transport.abort()
    response.content = b"".join(chunks)
    return response
