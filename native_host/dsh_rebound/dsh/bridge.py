"""The keeper's end of the bridge, our plugin inside DSH."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.dsh.api import Api, decode, refusal
from dsh_rebound.dsh.events import Message
from dsh_rebound.dsh.process import command
from dsh_rebound.dsh.process.quick_boot import Preload

PROTOCOL = 1


def folder(home: Path) -> Path:
    """Our one folder in a DSH home."""
    return home / "rebound"


class Record(msgspec.Struct):
    """What a bridge leaves for the keeper on the same machine."""

    version: int
    pid: int
    boot_id: str
    token: str = ""
    exit_code: int | None = None


def record(home: Path, port: int) -> Record | None:
    try:
        text = (folder(home) / "run" / f"{port}.json").read_bytes()
        return msgspec.json.decode(text, type=Record)
    except (OSError, msgspec.DecodeError):
        return None  # the bridge writes it anew at each boot


class Hello(msgspec.Struct):
    protocol: int
    boot_id: str
    pid: int
    port: int
    uptime: float
    arguments: list[str]
    execve: bool
    conflicts: list[str]
    revision: str | None = None
    """Names the page's bundles."""
    section: str | None = None
    """Our section of the system prompt."""


class Call(msgspec.Struct):
    """An agent's tool call or a person's slash command."""

    id: str
    name: str
    session: str
    arguments: Any


class Notice(msgspec.Struct):
    id: str
    summary: str
    text: str


async def await_ready(api: Api) -> bool:
    """Wait up to a second for the boot to end. False at once if no bridge has loaded yet."""
    return (await api.request("api/rebound/ready", {}, seconds=3)).status == 200


class Bridge:
    def __init__(self, api: Api, hello: Hello) -> None:
        self._api, self.hello = api, hello
        self.began = time.time() - hello.uptime

    @classmethod
    async def find(cls, api: Api) -> "Bridge | None":
        response = await api.request("api/rebound/boot", seconds=2)
        try:
            hello = msgspec.json.decode(response.content, type=Hello)
        except msgspec.DecodeError:
            return None
        return cls(api, hello) if hello.protocol == PROTOCOL else None

    async def _ask(self, op: str, **fields: Any) -> Any:
        body = msgspec.to_builtins(fields)
        response = await self._api.request(f"api/rebound/{op}", body, seconds=40)
        try:
            reply = decode(response.content)
            if "error" not in reply:
                return reply.get("value")
        except msgspec.DecodeError as error:
            message = f"The bridge answered {response.status} to {op}."
            raise ReboundError("not_running", message) from error
        raise refusal(reply["error"]["code"], reply["error"]["message"])

    async def _leave(self, op: str, **fields: Any) -> None:
        try:
            await self._ask(op, boot_id=self.hello.boot_id, **fields)
        except ReboundError as error:
            if error.code != "not_running":  # DSH may close its connections before the reply is out
                raise

    async def restart(self, preload: Preload | None) -> None:
        parsed = command.parse([], self.hello.arguments)
        arguments = parsed.arguments(self.hello.port) if parsed else self.hello.arguments
        await self._leave("restart", arguments=arguments, quick_boot=preload)

    async def shut_down(self) -> None:
        await self._leave("shutdown")

    async def deliver(
        self,
        session: str,
        notice: Notice | None,
        front: Sequence[Message] = (),
        back: Sequence[Message] = (),
        *,
        wake: bool,
    ) -> None:
        """Put a notice and `front` before a session's queue and `back` after it, and save it."""
        await self._ask(
            "deliver", session=session, notice=notice, front=front, back=back, wake=wake
        )

    async def interrupt(self, session: str, turn: int, notice: Notice | None) -> bool:
        """End a turn and go on with the notice. False if it ended otherwise or the user stopped."""
        return bool(await self._ask("interrupt", session=session, turn=turn, notice=notice))

    async def active_plugins(self) -> list[str]:
        """DSH's own inventory gives the same, but keeps it busy for a fifth of a second."""
        return msgspec.convert(await self._ask("plugins"), list[str])

    async def set_section(self, text: str) -> None:
        """Set our section of the system prompt."""
        self.hello.section = text
        await self._ask("section", text=text)

    async def calls(self, known: list[str]) -> list[Call]:
        """Wait a while for calls other than the known ones."""
        return msgspec.convert(await self._ask("calls", known=known), list[Call])

    async def answer(self, call: Call, text: str, *, ok: bool) -> None:
        await self._ask("answer", id=call.id, ok=ok, text=text)
