"""A client's WebSocket to the keeper."""

import socket
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, Self

import msgspec
from websockets.exceptions import ConnectionClosed, WebSocketException
from websockets.sync.client import connect

from dsh_rebound.client.endpoint import Endpoint, Gone
from dsh_rebound.protocol import requests
from dsh_rebound.protocol.views import Overview

_HANDSHAKE_SECONDS = 5


class Connection:
    """One thread may send while another receives. Each raises `Gone` once the keeper has left."""

    def __init__(self, connected: socket.socket, found: Endpoint) -> None:
        self.endpoint, self._cleanup = found, ExitStack()
        try:
            self._websocket = self._cleanup.enter_context(
                connect(
                    "ws://keeper/",
                    sock=connected,
                    additional_headers={"Authorization": f"Bearer {found.secret}"},
                    compression=None,
                    open_timeout=_HANDSHAKE_SECONDS,
                    ping_interval=None,  # a slow keeper is not a dead one
                    close_timeout=0,  # nor does it hold up our exit
                    max_size=None,
                )
            )
        except (OSError, WebSocketException) as error:
            raise Gone from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._cleanup.close()

    def send(self, text: bytes) -> None:
        try:
            self._websocket.send(text, text=True)
        except ConnectionClosed as error:
            raise Gone from error

    def receive(self) -> bytes:
        try:
            return self._websocket.recv(decode=False)
        except ConnectionClosed as error:
            raise Gone from error

    def ask(
        self, request: requests.Request, on_news: Callable[[Overview], None] | None = None
    ) -> Any:
        """Send a request and return its result. Until then, `on_news` gets each new overview."""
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
