"""Stopping DSH and starting the same command again: detached, or in its tmux pane."""

import asyncio
import json
import os
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import msgspec
import psutil

from dsh_rebound.base.detached import detach, python_module
from dsh_rebound.base.errors import BootFailed, ReboundError
from dsh_rebound.base.processes import Pid
from dsh_rebound.dsh.address import Address
from dsh_rebound.dsh.process.command import Launch
from dsh_rebound.dsh.process.listeners import sharing_home
from dsh_rebound.mechanisms.base import Mechanism, ask_to_stop, wait_then_kill
from dsh_rebound.mechanisms.commands import finished, run
from dsh_rebound.mechanisms.launcher import BLOCKED, Plan
from dsh_rebound.mechanisms.owner import Owner
from dsh_rebound.protocol.views import Note


class Relaunch(Mechanism):
    def __init__(
        self,
        launch: Launch,
        address: Address,
        pid: Pid | None,
        grace: float,
        log: Path,
        pane: Owner | None = None,
    ) -> None:
        self.name = pane.name if pane else "relaunch"
        if not pane:
            self.notes = (Note("output", f"DSH's output now goes to {log}."),)
        self._launch, self._address, self._pid = launch, address, pid
        self._grace, self._log, self._pane = grace, log, pane
        self._launcher = [*python_module("mechanisms.launcher"), str(log.parent)]

    async def restart(self) -> None:
        await self._keep_pane()
        self._arm(self._pid, psutil.pids())
        if self._pid:
            ask_to_stop(self._pid)

    async def restart_again(self) -> None:
        """A launcher that waits already would start a second DSH beside a new launcher's."""
        if not await asyncio.to_thread(self._launcher_waits):
            await self.restart()
        elif self._pid:
            ask_to_stop(self._pid)

    async def stop(self) -> None:
        await self._keep_pane()
        if self._pid:
            ask_to_stop(self._pid)
            await wait_then_kill(self._pid, self._grace)

    async def start(self) -> None:
        self._arm(None, [])

    async def _keep_pane(self) -> None:
        for command in self._pane.stop if self._pane else ():
            await run(command)

    def _arm(self, old: Pid | None, before: list[int]) -> None:
        launch, address = self._launch, self._address
        program, cwd = launch.command.program[0], launch.cwd
        if not os.access(program, os.X_OK) or not Path(cwd).is_dir():
            raise ReboundError(
                "no_mechanism",
                f"DSH can't be started again: {program} or the folder {cwd} is gone.",
            )
        place = (address.url, address.host, address.port, str(self._log))
        respawn = self._pane.respawn if self._pane else []
        plan = Plan(launch, *place, old, self._grace, before, respawn)
        try:
            with self._log.open("ab") as log:
                child = detach(self._launcher, stdin=subprocess.PIPE, stderr=log)
            assert child.stdin
            with child.stdin:
                child.stdin.write(json.dumps(msgspec.to_builtins(plan)).encode())
        except OSError as error:
            raise ReboundError("disk", f"The launcher could not start: {error}.") from error
        self.exit = finished(child)

    def _launcher_waits(self) -> bool:
        """Whether a launcher of this instance has yet to start its DSH."""
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.cmdline()[-2:] == self._launcher[-2:] and not process.children():
                    return True
        return False

    def _under_way(self) -> bool:
        return self._launcher_waits() or bool(sharing_home(self._launch.home))

    async def failure(self) -> NoReturn:
        code = await asyncio.shield(self.exit) if self.exit else None
        if code is None or code == BLOCKED or (self._pane and code == 0):
            # The boot is in other hands: an earlier keeper's launcher, the pane or the user.
            code = None
            await asyncio.sleep(0.5)
            while await asyncio.to_thread(self._under_way):
                await asyncio.sleep(0.5)
        raise BootFailed("DSH exited before it was ready", code)
