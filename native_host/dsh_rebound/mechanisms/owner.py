"""A process manager that owns a DSH, told as the commands that work it."""

import asyncio
import os
import re
import shlex
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from subprocess import Popen

import msgspec
import psutil

from dsh_rebound.dsh.address import Address
from dsh_rebound.dsh.process import Listener, shares_namespace
from dsh_rebound.errors import ReboundError
from dsh_rebound.mechanisms.lineage import Member, Tie, tie
from dsh_rebound.processes import Pid, detach, environment
from dsh_rebound.redact import redact

Argv = list[str]
GRACE = "{grace}"
"""A word of a command that stands for the stop grace in whole seconds."""
QUERY_SECONDS = 10
_USUAL_FOLDERS = ("/usr/local/bin", "/opt/homebrew/bin", "/usr/bin", "/bin", "/usr/sbin", "/sbin")


class Owner(msgspec.Struct, kw_only=True, omit_defaults=True):
    """Stored, so that Start works after a crash. Nothing secret may go in here."""

    name: str
    evidence: str
    restart: list[Argv] = []
    """Each list of commands runs in order."""
    stop: list[Argv] = []
    start: list[Argv] = []
    """Must do no harm if DSH runs already."""
    harmless: str = ""
    """What a command prints when it fails and the rest should go on all the same."""
    orphans: bool = False
    """The manager ends only a wrapper above DSH, so DSH itself is ours to end."""
    daemon: Pid | None = None
    """The commands are good only while this process lives."""
    alive: Argv = []
    alive_pattern: str = ""
    """What `alive` prints while DSH runs or boots.

    A group named `code` may give an exit code, and one named `run` what changes at each start.
    """
    forgotten_pattern: str = ""
    """What `alive` prints once a manager that keeps no stopped programs has let go of DSH."""
    generation: Argv = []
    """Prints something else after each start. For a DSH whose process we can't see."""
    logs: list[Argv] = []
    log_files: list[str] = []
    env: dict[str, str] = {}
    preferred: bool = False
    """Goes before a restart in place."""
    respawn: Argv = []
    """For tmux: runs the command appended to it in DSH's old place, after `stop` has been run."""
    tidy: list[Argv] = []
    """Undoes `stop`'s changes to the manager, once DSH is back."""


@dataclass(frozen=True)
class Target:
    """What a manager is asked to recognise."""

    address: Address
    listener: Listener | None
    ancestors: list[psutil.Process]
    """DSH first, then its parents. Empty if DSH's own process is not in sight."""
    env: dict[str, str]

    @cached_property
    def members(self) -> list[Member]:
        return [Member.of(process) for process in self.ancestors]

    def depth_of(self, pid: int) -> int | None:
        return next((i for i, process in enumerate(self.ancestors) if process.pid == pid), None)

    def below(self, *programs: str) -> int | None:
        """The depth of the child of the nearest such program, unless that is in a container."""
        for depth, member in enumerate(self.members[1:]):
            if member.program in programs:
                return depth if shares_namespace(self.ancestors[depth + 1], "pid") else None
        return None

    def tie(self, depth: int) -> Tie:
        return tie(self.members[: depth + 1])

    def is_for_dsh(self, depth: int, manager: str) -> bool:
        """Whether the manager's process is there to run DSH. Raises if there is no telling."""
        found = self.tie(depth)
        if found == "unclear":
            raise ReboundError(
                "no_mechanism",
                f"DSH was started by {self.members[depth].program}, which {manager} runs and may "
                "start again. Add the bridge with `dsh-rebound install`, set restart.command, or "
                "set restart.mechanism to relaunch if that program outlives DSH.",
            )
        return found != "inside"


@dataclass(frozen=True)
class Claim:
    owner: Owner
    depth: int
    """Where in `ancestors` the process is that the manager confirmed. The nearest claim wins."""


Detector = Callable[[Target], Awaitable[Claim | None]]
"""Gives None if the manager is not the owner. Raises if it seems to be but can't be asked."""


def search_path(manager: psutil.Process | None = None) -> str:
    """The browser's PATH is short. DSH's is never used: an agent may write to folders on it."""
    folders = os.environ.get("PATH", "").split(os.pathsep)
    if manager:
        with suppress(psutil.Error):
            folders += [str(Path(word).parent) for word in (manager.exe(), *manager.cmdline()[:2])]
        folders += environment(manager).get("PATH", "").split(os.pathsep)
    absolute = (folder for folder in (*folders, *_USUAL_FOLDERS) if Path(folder).is_absolute())
    return os.pathsep.join(dict.fromkeys(absolute))


def program(name: str, manager: psutil.Process | None = None) -> str:
    """The absolute path of a manager's command, which may lie beside the manager itself."""
    if found := shutil.which(name, path=search_path(manager)):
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
    harmless: str = "",
) -> None:
    """Run a command that acts. Its output is no pipe, so it outlives a killed keeper."""
    with tempfile.TemporaryFile() as output:
        child = _begin(command, env, output.fileno())
        try:
            code: int | None = await asyncio.wait_for(finished(child), seconds)
        except TimeoutError:
            code = None
            _end(child)
        output.seek(max(0, output.seek(0, os.SEEK_END) - 8000))
        text = output.read().decode(errors="replace")
    if code is None or (code and not (harmless and re.search(harmless, text))):
        raise _trouble(command, code, seconds, text)


async def ask(command: Argv, env: dict[str, str] | None = None, *, check: bool = True) -> str:
    """Run a command that tells. The answer may hold DSH's environment, so it stays in memory."""

    def converse() -> str:
        child = _begin(command, env, subprocess.PIPE)
        try:
            text = child.communicate(timeout=QUERY_SECONDS)[0].decode(errors="replace")
        except subprocess.TimeoutExpired as late:
            _end(child)
            child.wait()
            said = (late.output or b"").decode(errors="replace")
            raise _trouble(command, None, QUERY_SECONDS, said) from None
        if check and child.returncode:
            raise _trouble(command, child.returncode, QUERY_SECONDS, text)
        return text

    return await asyncio.to_thread(converse)


def _begin(command: Argv, env: dict[str, str] | None, output: int) -> Popen[bytes]:
    """With no terminal to ask a password on."""
    try:
        return detach(
            command, env=os.environ | (env or {}), stdout=output, stderr=subprocess.STDOUT
        )
    except (OSError, ValueError) as error:
        message = f"`{shlex.join(command)}` could not run: {error}."
        raise ReboundError("manager_failed", message) from error


def _end(child: Popen[bytes]) -> None:
    with suppress(psutil.Error):
        for process in psutil.Process(child.pid).children(recursive=True):
            with suppress(psutil.Error):
                process.kill()
    with suppress(OSError):
        child.kill()


def _trouble(command: Argv, code: int | None, seconds: float, text: str) -> ReboundError:
    what = f"did not finish in {seconds:g} s" if code is None else f"failed with exit code {code}"
    said = redact(text)[-2000:].strip()
    message = f"`{shlex.join(command)}` {what}{': ' if said else '.'}{said}"
    return ReboundError("manager_failed", message)
