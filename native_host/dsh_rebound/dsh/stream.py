"""DSH's WebSocket, which carries many streams."""

import asyncio
import itertools
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

import msgspec
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidHandshake, InvalidStatus

from dsh_rebound.dsh.api import Api, decode, known_shape, no_login
from dsh_rebound.dsh.events import unknown_api
from dsh_rebound.dsh.http import tls

Reader = Callable[[Any], None]
"""Gets each item of a stream, then None if the stream ends."""

_EVENTS = "events"
PATIENCE_SECONDS = 2


class Streams:
    def __init__(self, socket: ClientConnection) -> None:
        self._socket = socket
        self._readers: dict[str, Reader] = {}
        self._outbox: asyncio.Queue[str] = asyncio.Queue()
        self._ids = map(str, itertools.count())

    @classmethod
    async def when_ready(cls, api: Api) -> Self | None:
        """Connect and get DSH's `ready`. None while it boots; TimeoutError if it says nothing."""
        socket = None
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                socket = await connect(
                    f"ws{api.address.url.removeprefix('http')}api/remote.mux",
                    additional_headers={"Cookie": api.cookie} if api.cookie else None,
                    ssl=tls(api.address),
                    proxy=None,
                    compression=None,
                    max_size=None,
                    ping_interval=None,  # slow is not dead: never hang up on a frozen DSH
                )
                await socket.send(_opening(_EVENTS, "$events", {}))
                first = await socket.recv()
            with known_shape("the first frame of its event stream"):
                if decode(first)["value"]["type"] != "ready":
                    raise KeyError("ready")
            streams, socket = cls(socket), None
            return streams
        except InvalidStatus as error:
            status = error.response.status_code
            if status in (401, 403):
                raise no_login(api.address) from error
            if status < 500:
                raise unknown_api(f"its WebSocket answers {status}") from error
            return None
        except TimeoutError:
            raise
        except (OSError, InvalidHandshake, ConnectionClosed):
            return None
        finally:
            if socket:
                socket.transport.abort()

    def open(self, endpoint: str, reader: Reader, **arguments: Any) -> str:
        stream = next(self._ids)
        self._readers[stream] = reader
        self._outbox.put_nowait(_opening(stream, endpoint, arguments))
        return stream

    def cancel(self, stream: str) -> None:
        if self._readers.pop(stream, None):
            self._outbox.put_nowait(_json({"type": "cancel", "streamId": stream}))

    async def run(self, on_event: Reader) -> None:
        """Hand out items until DSH hangs up."""
        self._readers[_EVENTS] = on_event
        sender = asyncio.create_task(self._send())
        try:
            with suppress(ConnectionClosed), known_shape("a frame of its streams"):
                while True:
                    self._dispatch(decode(await self._socket.recv(decode=False)))
        finally:
            sender.cancel()
            self.close()

    def close(self) -> None:
        self._socket.transport.abort()

    async def answers(self, seconds: float) -> bool:
        try:
            async with asyncio.timeout(seconds):
                await (await self._socket.ping())
        except (TimeoutError, ConnectionClosed):
            return False
        return True

    def _dispatch(self, frame: Any) -> None:
        if frame["type"] != "item":
            if reader := self._readers.pop(frame["streamId"], None):
                reader(None)
        elif reader := self._readers.get(frame["streamId"]):
            reader(frame["value"])

    async def _send(self) -> None:
        with suppress(ConnectionClosed):
            while True:
                await self._socket.send(await self._outbox.get())


def _json(value: Any) -> str:
    return msgspec.json.encode(value).decode()


def _opening(stream: str, endpoint: str, arguments: dict[str, Any]) -> str:
    payload = {"args": arguments}
    return _json({"type": "open", "streamId": stream, "endpoint": endpoint, "payload": payload})
