"""Finding and running a manager's commands."""

import asyncio
import os
import re
import shlex
import shutil
import subprocess
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from subprocess import Popen

import psutil

from dsh_rebound.base import files
from dsh_rebound.base.detached import detach
from dsh_rebound.base.errors import ReboundError
from dsh_rebound.base.processes import environment
from dsh_rebound.base.redact import redact

Argv = list[str]
QUERY_SECONDS = 10
_USUAL_FOLDERS = ("/usr/local/bin", "/opt/homebrew/bin", "/usr/bin", "/bin", "/usr/sbin", "/sbin")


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
        text = files.tail(output, 8000).decode(errors="replace")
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
