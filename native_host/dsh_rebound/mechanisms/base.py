"""The one interface of all mechanisms."""

import asyncio
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import NoReturn

import psutil

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.base.processes import Pid
from dsh_rebound.protocol.views import Note


class BootFailed(ReboundError):
    def __init__(self, message: str, exit_code: int | None = None) -> None:
        ending = "." if exit_code is None else f" (exit code {exit_code})."
        super().__init__("boot_failed", message + ending)
        self.exit_code = exit_code


class Mechanism(ABC):
    name: str
    notes: tuple[Note, ...] = ()

    @abstractmethod
    async def restart(self) -> None:
        """Hand the restart to something that finishes it even if the keeper is killed."""

    @abstractmethod
    async def stop(self) -> None:
        """Stop DSH so that it stays stopped."""

    @abstractmethod
    async def start(self) -> None: ...

    @abstractmethod
    async def failure(self) -> NoReturn:
        """Raise once the new DSH is known not to be coming. Cancelled when it has come."""


def ask_to_stop(pid: Pid) -> None:
    """One signal, and a nudge for a suspended process so that it can act on it."""
    with suppress(psutil.NoSuchProcess):
        if process := pid.process():
            process.terminate()
    wake(pid)


def wake(pid: Pid) -> None:
    with suppress(psutil.Error):
        if (process := pid.process()) and process.status() == psutil.STATUS_STOPPED:
            process.resume()


async def gone(pid: Pid, grace: float | None = None, *, every: float = 0.02) -> None:
    """Wait for the process to be gone, killing it after `grace`."""
    with suppress(TimeoutError):
        async with asyncio.timeout(grace):
            while pid.process():
                await asyncio.sleep(every)
    if process := pid.process():
        with suppress(psutil.Error):
            process.kill()
        await gone(pid)
