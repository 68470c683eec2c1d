"""The keeper's WebSocket: who may connect, and carrying requests and news."""

import asyncio
import functools
import hmac
import os
import secrets
import sys
from contextlib import suppress
from http import HTTPStatus

import msgspec
from websockets.asyncio.server import ServerConnection, serve, unix_serve
from websockets.exceptions import ConnectionClosed
from websockets.http11 import Request, Response

from dsh_rebound import __version__
from dsh_rebound.base import paths
from dsh_rebound.base.errors import ReboundError, our_fault
from dsh_rebound.base.redact import as_unicode, map_texts, redact_fields
from dsh_rebound.base.release import INSTALLED_AT
from dsh_rebound.client.endpoint import Endpoint
from dsh_rebound.keeper import callers, handlers, overview
from dsh_rebound.keeper.registry import Registry
from dsh_rebound.protocol import requests
from dsh_rebound.protocol.views import Done, Login, Problem, SettingsView

_LONGEST_SOCKET_PATH = 100
_NEWS_GAP_SECONDS = 0.005


class Server:
    def __init__(self, registry: Registry) -> None:
        self.registry = registry
        self.endpoint = Endpoint(
            release=__version__,
            installed_at=INSTALLED_AT,
            pid=os.getpid(),
            secret=secrets.token_hex(32),
        )
        self.clients = 0
        self.retiring: requests.Retire | None = None

    def reason_to_stay(self) -> str:
        """What would be lost if the keeper left now. Empty if nothing would."""
        if any(instance.state.job for instance in self.registry.instances):
            return "A restart must finish first."
        stopped = [instance for instance in self.registry.current() if not instance.state.up]
        forget = self.retiring and self.retiring.forget_variables
        if not forget and any(instance.process.holds_variables for instance in stopped):
            return "Only this keeper has the variables of a stopped DSH. Start that first."
        return ""

    async def open(self) -> None:
        options = {"process_request": self._admit, "compression": None, "ping_interval": None}
        path = paths.state_dir() / "keeper.sock"
        if sys.platform != "win32" and len(bytes(path)) <= _LONGEST_SOCKET_PATH:
            self.endpoint.socket = str(path)
            await unix_serve(self._serve, self.endpoint.socket, **options)
            return
        server = await serve(self._serve, "127.0.0.1", 0, **options)  # type: ignore[arg-type]
        self.endpoint.port = next(iter(server.sockets)).getsockname()[1]

    def _admit(self, connection: ServerConnection, request: Request) -> Response | None:
        """Every browser sends `Origin`, so no web page gets in, even with the secret."""
        given = ",".join(request.headers.get_all("Authorization")).encode(errors="replace")
        expected = f"Bearer {self.endpoint.secret}".encode()
        if "Origin" in request.headers or not hmac.compare_digest(given, expected):
            return connection.respond(HTTPStatus.FORBIDDEN, "forbidden\n")
        return None

    async def _serve(self, connection: ServerConnection) -> None:
        context, tasks = self.registry.context, set[asyncio.Task[None]]()

        @functools.cache
        def identify() -> asyncio.Task[str | None]:
            socket = connection.transport.get_extra_info("socket")
            return context.spawn(asyncio.to_thread(callers.agent_session, socket))

        self.clients += 1
        try:
            with suppress(ConnectionClosed):
                async for text in connection:
                    # Not cancelled with the connection: what has been asked for is carried out.
                    context.spawn(self._answer(connection, text, identify, tasks))
        finally:
            self.clients -= 1
            for task in tasks:
                task.cancel()

    async def _answer(
        self,
        connection: ServerConnection,
        text: str | bytes,
        caller: handlers.Caller,
        news: set[asyncio.Task[None]],
    ) -> None:
        context, number = self.registry.context, requests.request_id(text)
        result: object = Done()
        try:
            match request := requests.decode(text):
                case requests.Watch():
                    context.browser_language = request.language or context.browser_language
                    if not news:
                        news.add(context.spawn(self._tell(connection)))
                    if request.language:  # a browser: it has not asked about any instance yet
                        await context.started()
                        await caller()
                        await self.registry.discover()
                case requests.Retire():
                    if not (self.retiring and self.retiring.forget_variables):
                        self.retiring = request
                    result = Done(self.reason_to_stay())
                    asyncio.get_running_loop().call_later(0.01, context.changed.fire)
                case _:
                    if not isinstance(request, requests.Status | requests.Attach):
                        caller()  # while the caller is certain to be there
                    result = await handlers.handle(self.registry, request, caller)
            reply = requests.Reply(id=number, result=result)
        except ReboundError as error:
            reply = requests.Reply(id=number, ok=False, error=Problem.of(error))
        except Exception as fault:
            reply = requests.Reply(id=number, ok=False, error=Problem.of(our_fault(fault)))
        with suppress(ConnectionClosed):
            await connection.send(self._encode(reply), text=True)

    async def _tell(self, connection: ServerConnection) -> None:
        told, changed = b"", self.registry.context.changed
        with suppress(ConnectionClosed):
            while True:
                whole = overview.whole(self.registry.context, self.registry.current())
                current = self._encode(requests.Reply(overview=whole))
                if current == told:
                    await changed.wait()
                else:
                    told = current
                    await connection.send(current, text=True)
                    await asyncio.sleep(_NEWS_GAP_SECONDS)

    def _encode(self, reply: requests.Reply) -> bytes:
        """All that leaves the keeper is redacted here, but for a login and the user's settings."""
        exact = isinstance(reply.result, Login | SettingsView)
        secrets = self.registry.context.secrets()
        text = msgspec.json.encode(
            map_texts(reply, lambda text, _: as_unicode(text))
            if exact
            else redact_fields(reply, secrets)
        )
        if len(text) >= requests.MESSAGE_LIMIT:
            return requests.failure(reply.id, requests.too_large("The answer"))
        return text
