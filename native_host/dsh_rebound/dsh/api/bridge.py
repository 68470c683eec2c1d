"""The keeper's end of the bridge, our plugin inside DSH."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from dsh_rebound.dsh.api.errors import DshRefused, NoAnswer
from dsh_rebound.dsh.api.events import Message
from dsh_rebound.dsh.api.route import Route, decode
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
    ends_turns: bool = False
    """False for the bridge of release 0.1.1, which DSH runs until its next restart."""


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


Refusal = Callable[[str, str], DshRefused]
"""Turns an error code and message of DSH's, which the bridge passes on, into our error."""


async def await_ready(route: Route) -> bool:
    return (await route.request("api/rebound/ready", {}, seconds=3)).status_code == 200


async def find(route: Route, refusal: Refusal) -> "Bridge | None":
    response = await route.request("api/rebound/boot", seconds=2)
    try:
        hello = msgspec.convert(decode(response.content), Hello)
    except msgspec.DecodeError:
        return None
    return Bridge(route, hello, refusal) if hello.protocol == PROTOCOL else None


class Bridge:
    def __init__(self, route: Route, hello: Hello, refusal: Refusal) -> None:
        self._route, self.hello, self._refusal = route, hello, refusal
        self.began = time.time() - hello.uptime

    async def _ask(self, op: str, **fields: Any) -> Any:
        response = await self._route.request(f"api/rebound/{op}", fields, seconds=40)
        try:
            reply = decode(response.content)
        except msgspec.DecodeError as error:
            raise DshRefused(f"The bridge answered {response.status_code} to {op}.") from error
        if "error" in reply:
            raise self._refusal(reply["error"]["code"], reply["error"]["message"])
        return reply.get("value")

    async def _leave(self, op: str, **fields: Any) -> None:
        with suppress(NoAnswer):  # DSH may close its connections before the reply is out
            await self._ask(op, boot_id=self.hello.boot_id, **fields)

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

    @property
    def ends_turns(self) -> bool:
        return self.hello.ends_turns

    async def end_turn(self, session: str, turn: int) -> bool:
        """End a turn for a restart, and save its text. True if the user pressed Stop meanwhile."""
        return bool(await self._ask("end", session=session, turn=turn) == "stopped")

    async def active_plugins(self) -> list[str]:
        """DSH's own inventory gives the same, but keeps it busy for a fifth of a second."""
        return msgspec.convert(await self._ask("plugins"), list[str])

    async def set_section(self, text: str) -> None:
        """Set our section of the system prompt."""
        await self._ask("section", text=text)
        self.hello.section = text

    async def calls(self, known: list[str]) -> list[Call]:
        """Wait a while for calls other than the known ones."""
        return msgspec.convert(await self._ask("calls", known=known), list[Call])

    async def answer(self, call: Call, text: str, *, ok: bool) -> None:
        await self._ask("answer", id=call.id, ok=ok, text=text)
