"""The one interface of all mechanisms."""

import asyncio
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import NoReturn

import psutil

from dsh_rebound.base.processes import Pid
from dsh_rebound.protocol.views import Note


class Mechanism(ABC):
    name: str
    notes: tuple[Note, ...] = ()
    exit: asyncio.Future[int] | None = None
    """The exit code of the new DSH, once we have launched it ourselves."""

    @abstractmethod
    async def restart(self) -> None:
        """Hand the restart to something that finishes it even if the keeper is killed."""

    async def restart_again(self) -> None:
        """After a keeper was killed somewhere in `restart`, and DSH is still there."""
        await self.restart()

    @abstractmethod
    async def stop(self) -> None:
        """Stop DSH so that it stays stopped."""

    @abstractmethod
    async def start(self) -> None: ...

    @abstractmethod
    async def failure(self) -> NoReturn:
        """Raise once the new DSH is known not to be coming. Cancelled when it has come."""


def ask_to_stop(pid: Pid) -> None:
    """One SIGTERM. A suspended process is continued, so that it can act on it."""
    with suppress(psutil.NoSuchProcess):
        if process := pid.process():
            process.terminate()
    sigcont(pid)


def sigcont(pid: Pid) -> None:
    with suppress(psutil.Error):
        if (process := pid.process()) and process.status() == psutil.STATUS_STOPPED:
            process.resume()


async def wait_for_exit(pid: Pid, *, every: float = 0.02) -> None:
    while pid.process():
        await asyncio.sleep(every)


async def wait_then_kill(pid: Pid, grace: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(grace):
            await wait_for_exit(pid)
    if process := pid.process():
        with suppress(psutil.Error):
            process.kill()
        await wait_for_exit(pid)
