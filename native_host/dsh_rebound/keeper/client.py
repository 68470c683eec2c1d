"""Talking to the keeper, and starting one when there is none."""

import socket
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

import msgspec
from websockets.client import ClientProtocol
from websockets.frames import Frame, Opcode
from websockets.protocol import State
from websockets.uri import parse_uri

from dsh_rebound import __version__
from dsh_rebound.errors import ReboundError
from dsh_rebound.keeper import endpoint, protocol
from dsh_rebound.keeper.views import Overview

_START_SECONDS = 20


class Gone(Exception):
    """The keeper hung up."""


class Client:
    """On the library's bare protocol: its ready-made client takes as long to import as all else."""

    def __init__(self, found: endpoint.Endpoint) -> None:
        self.release = found.release
        self._frames: list[bytes] = []
        self._wire = ClientProtocol(parse_uri("ws://keeper/"), max_size=None)
        self._socket = socket.socket(socket.AF_UNIX if found.socket else socket.AF_INET)
        try:
            self._socket.settimeout(5)
            self._socket.connect(found.socket or ("127.0.0.1", found.port))
            if not found.socket:
                _require_owner(found)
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
        self, request: protocol.Request, on_news: Callable[[Overview], None] | None = None
    ) -> Any:
        request.id = 1
        text = msgspec.json.encode(request)
        if len(text) > protocol.MESSAGE_LIMIT:
            raise protocol.too_large("The request")
        if on_news:
            self.send(msgspec.json.encode(protocol.Watch()))
        self.send(text)
        while True:
            reply = msgspec.json.decode(self.receive(), type=protocol.Reply)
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


def _require_owner(found: endpoint.Endpoint) -> None:
    """Any user can take a dead keeper's port, and must not be sent its secret or a cookie."""
    import psutil

    with suppress(psutil.Error):
        if any(c.laddr.port == found.port for c in psutil.Process(found.pid).net_connections()):
            return
    raise Gone


def running() -> Client | None:
    with suppress(Gone):
        if found := endpoint.read():
            return Client(found)
    return None


def _numbers(release: str) -> list[int]:
    return [int(part) for part in release.split(".") if part.isdigit()]


def retire(client: Client) -> bool:
    """Ask a keeper to leave. False if it must finish a restart first."""
    if client.ask(protocol.Retire())["message"]:
        return False
    with client, suppress(Gone):
        while True:
            client.receive()
    return True


def connect() -> Client:
    client = running()
    with suppress(Gone):
        if client and (_numbers(client.release) >= _numbers(__version__) or not retire(client)):
            return client

    from dsh_rebound.keeper import spawn

    deadline = time.monotonic() + _START_SECONDS
    for command in spawn.commands():
        child = spawn.spawn(command)
        # A keeper that finds another one at work leaves with 0.
        while not child.poll() and time.monotonic() < deadline:
            if client := running():
                return client
            time.sleep(0.005)
    raise ReboundError("keeper_unreachable", f"The keeper does not answer. See {spawn.log_path()}.")


def ask(request: protocol.Request, on_news: Callable[[Overview], None] | None = None) -> Any:
    """One request, carried over to a new keeper if the one that has it is killed."""
    for _ in range(5):
        with suppress(Gone), connect() as client:
            return client.ask(request, on_news)
    raise ReboundError(
        "keeper_unreachable", "The keeper keeps hanging up. Run `dsh-rebound doctor`."
    )
