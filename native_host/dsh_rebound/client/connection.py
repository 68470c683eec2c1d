"""A client's WebSocket to the keeper."""

import socket
from collections.abc import Callable
from typing import Any, Self

import msgspec
from websockets.client import ClientProtocol
from websockets.frames import Frame, Opcode
from websockets.protocol import State
from websockets.uri import parse_uri

from dsh_rebound.client.endpoint import Endpoint, Gone
from dsh_rebound.protocol import requests
from dsh_rebound.protocol.views import Overview


class Connection:
    """On the library's bare protocol: its ready-made client takes as long to import as all else."""

    def __init__(self, dialled: socket.socket, found: Endpoint) -> None:
        self.endpoint, self._socket = found, dialled
        self._frames: list[bytes] = []
        self._wire = ClientProtocol(parse_uri("ws://keeper/"), max_size=None)
        try:
            request = self._wire.connect()
            request.headers["Authorization"] = f"Bearer {found.secret}"
            self._wire.send_request(request)
            self._flush()
            while self._wire.state is State.CONNECTING and not self._wire.handshake_exc:
                self._read()
            if self._wire.state is not State.OPEN:
                raise Gone
            self._socket.settimeout(None)
        except (OSError, Gone) as error:
            self.close()
            raise Gone from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._socket.close()

    def send(self, text: bytes) -> None:
        try:
            self._wire.send_text(text)
            self._flush()
        except OSError as error:
            raise Gone from error

    def receive(self) -> bytes:
        while not self._frames:
            self._read()
        return self._frames.pop(0)

    def ask(
        self, request: requests.Request, on_news: Callable[[Overview], None] | None = None
    ) -> Any:
        request.id = 1
        text = msgspec.json.encode(request)
        if len(text) > requests.MESSAGE_LIMIT:
            raise requests.too_large("The request")
        if on_news:
            self.send(msgspec.json.encode(requests.Watch()))
        self.send(text)
        while True:
            reply = msgspec.json.decode(self.receive(), type=requests.Reply)
            if reply.overview and on_news:
                on_news(reply.overview)
            if reply.error:
                raise reply.error.error()
            if reply.id == request.id:
                return reply.result

    def _flush(self) -> None:
        self._socket.sendall(b"".join(self._wire.data_to_send()))

    def _read(self) -> None:
        try:
            data = self._socket.recv(1 << 16)
        except OSError as error:
            raise Gone from error
        if not data or self._wire.close_rcvd:
            raise Gone
        self._wire.receive_data(data)
        for event in self._wire.events_received():
            if isinstance(event, Frame) and event.opcode is Opcode.TEXT:
                self._frames.append(bytes(event.data))
            elif isinstance(event, Frame) and event.opcode is Opcode.CLOSE and not self._frames:
                raise Gone
