"""A process manager that owns a DSH, told as the commands that work it."""

import asyncio
import os
import shlex
import shutil
import tempfile
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from subprocess import Popen

import msgspec
import psutil

from dsh_rebound.dsh.address import Address
from dsh_rebound.dsh.process import Listener
from dsh_rebound.errors import ReboundError
from dsh_rebound.processes import detach
from dsh_rebound.redact import redact

Argv = list[str]
QUERY_SECONDS = 10
_KEPT_OUTPUT = 4 << 20


class Owner(msgspec.Struct, kw_only=True, omit_defaults=True):
    """Stored, so that Start works after a crash. Nothing secret may go in here."""

    name: str
    evidence: str
    restart: list[Argv] = []
    """Each list of commands runs in order."""
    stop: list[Argv] = []
    start: list[Argv] = []
    """Must do no harm if DSH runs already."""
    alive: Argv = []
    alive_pattern: str = ""
    """What `alive` prints while DSH runs or boots. A group named `code` may give an exit code."""
    generation: Argv = []
    """Prints something else after each start. For a DSH whose process we can't see."""
    logs: Argv = []
    log_file: str = ""
    env: dict[str, str] = {}
    preferred: bool = False
    """Goes before a restart in place."""
    respawn: Argv = []
    """For tmux: runs the command appended to it in DSH's old place, after `stop` has been run."""


@dataclass(frozen=True)
class Target:
    """What a manager is asked to recognise."""

    address: Address
    listener: Listener | None
    ancestors: list[psutil.Process]
    """The listener first, then its parents."""
    env: dict[str, str]


@dataclass(frozen=True)
class Claim:
    owner: Owner
    depth: int
    """Where in `ancestors` the process is that the manager confirmed. The nearest claim wins."""


Detector = Callable[[Target], Awaitable[Claim | None]]
"""Gives None if the manager is not the owner. Raises if it seems to be but can't be asked."""


def program(name: str, target: Target) -> str:
    """The absolute path of a manager's command: the browser's PATH is short."""
    search = os.pathsep.join([target.env.get("PATH", ""), os.environ.get("PATH", ""), os.defpath])
    if found := shutil.which(name, path=search):
        return found
    raise ReboundError(
        "manager_failed", f"`{name}` is needed to restart this DSH but was not found."
    )


def finished(child: Popen[bytes]) -> asyncio.Future[int]:
    """Reap a child. Unlike asyncio's own children, it is not killed when we leave."""
    loop = asyncio.get_running_loop()
    future: asyncio.Future[int] = loop.create_future()

    def settle(code: int) -> None:
        if not future.done():
            future.set_result(code)

    def wait() -> None:
        code = child.wait()
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(settle, code)

    threading.Thread(target=wait, daemon=True).start()
    return future


async def run(
    command: Argv,
    env: dict[str, str] | None = None,
    *,
    seconds: float = QUERY_SECONDS,
    check: bool = True,
) -> str:
    """Run a command with no terminal to ask a password on. It outlives a killed keeper."""
    shown = shlex.join(command)
    with tempfile.TemporaryFile() as output:
        try:
            child = detach(command, env=os.environ | (env or {}), stdout=output, stderr=output)
        except (OSError, ValueError) as error:
            raise ReboundError("manager_failed", f"`{shown}` could not run: {error}.") from error
        try:
            code = await asyncio.wait_for(finished(child), seconds)
            trouble = f"failed with exit code {code}" if code and check else ""
        except TimeoutError:
            with suppress(psutil.Error):
                hung = psutil.Process(child.pid)
                for process in (*hung.children(recursive=True), hung):
                    process.kill()
            trouble = f"did not finish in {seconds:g} s"
        output.seek(max(0, output.seek(0, os.SEEK_END) - _KEPT_OUTPUT))
        text = output.read().decode(errors="replace")
    if trouble:
        said = redact(text[-2000:]).strip()
        raise ReboundError("manager_failed", f"`{shown}` {trouble}{': ' if said else '.'}{said}")
    return text
