"""Restarting from inside, through the bridge: the same PID, terminal and environment."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from dsh_rebound.base.errors import BootFailed, ReboundError
from dsh_rebound.base.processes import Pid, environment
from dsh_rebound.dsh.api.bridge import Bridge
from dsh_rebound.dsh.process.quick_boot import Preload
from dsh_rebound.mechanisms.base import Mechanism, wait_for_exit, wait_then_kill

NAMES = ("in-place", "wrapper")


class InPlace(Mechanism):
    def __init__(
        self,
        name: str,
        bridge: Bridge | None,
        pid: Pid | None,
        grace: float,
        stopping: Callable[[], bool],
        preload: Preload | None,
    ) -> None:
        """`stopping` says whether the old boot still holds the process."""
        self.name, self._preload = name, preload
        self._bridge, self._pid, self._grace, self._stopping = bridge, pid, grace, stopping
        self._lasting = _lasting(pid) if pid and self.name == "wrapper" else pid

    async def restart(self) -> None:
        if self._bridge:  # otherwise it is on its way out already
            await self._bridge.restart(self._preload)

    async def stop(self) -> None:
        if self._bridge:
            await self._bridge.shut_down()
        if self._pid:
            await wait_then_kill(self._pid, self._grace)

    async def start(self) -> None:
        raise ReboundError("no_mechanism", "This DSH runs elsewhere. Start it there.")

    async def failure(self) -> NoReturn:
        while not self._pid or not self._lasting:
            await asyncio.sleep(3600)  # far away, only the time-out can tell
        with suppress(TimeoutError):
            await asyncio.wait_for(wait_for_exit(self._lasting, every=0.25), self._grace)
        if self._stopping():
            await wait_then_kill(self._pid, 0)
        await wait_for_exit(self._lasting, every=0.25)
        raise BootFailed("DSH exited before it was ready")


def _lasting(pid: Pid) -> Pid:
    """The wrapper if there is one already; otherwise this process is about to become it."""
    process = pid.process()
    parent = process and "DSH_REBOUND_WRAPPED" in environment(process) and process.parent()
    return Pid.of(parent) if parent else pid
