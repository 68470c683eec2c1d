"""Restarting through the manager that owns DSH."""

import asyncio
import math
import re
from contextlib import suppress
from typing import NoReturn

import psutil

from dsh_rebound.base.errors import BootFailed, ReboundError
from dsh_rebound.base.processes import Pid
from dsh_rebound.dsh.process.listeners import Listener, sharing_home
from dsh_rebound.mechanisms.base import (
    Mechanism,
    ask_to_stop,
    sigcont,
    wait_for_exit,
    wait_then_kill,
)
from dsh_rebound.mechanisms.commands import QUERY_SECONDS, Argv, ask, run
from dsh_rebound.mechanisms.owner import GRACE, Owner

_CHECK_SECONDS = 1.2
"""Longer than the second that runit and s6 may rest between two starts."""
_PASSED_ON_SECONDS = 0.3


class Managed(Mechanism):
    def __init__(
        self, owner: Owner, grace: float, dsh: Listener | None = None, *, frozen: bool = False
    ) -> None:
        """`dsh` is given only where the process is proven to be this DSH."""
        self.name = owner.name
        self._owner, self._grace, self._dsh, self._frozen = owner, grace, dsh, frozen

    async def restart(self) -> None:
        if self._owner.orphans and self._dsh:
            await self.stop()
            await self.start()
        else:
            await self._end(self._owner.restart)

    async def stop(self) -> None:
        await self._end(self._owner.stop)

    async def start(self) -> None:
        await self._run(self._owner.start)

    async def _end(self, commands: list[Argv]) -> None:
        """Some managers wait minutes, or for ever, for a process that ignores their signal."""
        dsh = self._dsh
        if not dsh:
            await self._run(commands)
            return
        sigcont(dsh.pid)
        # One that answers is killed only once the manager has agreed: a refusal leaves it up.
        backstop = (
            asyncio.create_task(wait_then_kill(dsh.pid, self._grace)) if self._frozen else None
        )
        try:
            await self._run(commands)
            if self._owner.orphans:
                await _signal_unless_leaving(dsh)
            await (backstop or wait_then_kill(dsh.pid, self._grace))
        finally:
            if backstop:
                backstop.cancel()

    async def _run(self, commands: list[Argv]) -> None:
        owner = self._owner
        if not commands:
            raise ReboundError("no_mechanism", f"The mechanism `{self.name}` can't do that.")
        if not _reachable(owner):
            message = f"The {self.name} that ran this DSH has gone. Start it, and DSH in it, again."
            raise ReboundError("manager_failed", message)
        seconds = self._grace + QUERY_SECONDS
        for command in commands:
            words = [str(math.ceil(self._grace)) if word == GRACE else word for word in command]
            await run(words, owner.env, seconds=seconds, harmless=owner.harmless)

    async def _while_first_try_lives(self) -> None:
        """Asking some managers takes a core from the boot, and a process in sight says enough."""
        launch = self._dsh.launch if self._dsh and self._dsh.ours else None
        if launch:
            await asyncio.sleep(_CHECK_SECONDS / 2)
            if booting := await asyncio.to_thread(sharing_home, launch.home):
                with suppress(psutil.Error):
                    await wait_for_exit(Pid.of(booting), every=0.25)

    async def failure(self) -> NoReturn:
        owner, misses, last_run = self._owner, 0, None
        await self._while_first_try_lives()
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            if not owner.alive:
                continue
            said = await ask(owner.alive, owner.env, check=False) if _reachable(owner) else ""
            found = re.search(owner.alive_pattern, said)
            facts = found.groupdict() if found else {}
            code, this_run = facts.get("code"), facts.get("run")
            # Not in a row: a manager may keep starting a DSH that keeps dying.
            again = bool(last_run and this_run and this_run != last_run)
            misses += not found or code is not None or again
            last_run = this_run or last_run
            if misses >= 2:
                message = f"DSH does not stay up under {self.name}"
                raise BootFailed(message, int(code) if code else None)


async def _signal_unless_leaving(dsh: Listener) -> None:
    """The wrapper may have passed its signal on, and a second one cuts DSH's clean-up short."""
    for _ in range(30):
        if not dsh.still_there():
            return
        await asyncio.sleep(_PASSED_ON_SECONDS / 30)
    ask_to_stop(dsh.pid)


def _reachable(owner: Owner) -> bool:
    return not owner.daemon or bool(owner.daemon.process())


async def has_forgotten(owner: Owner) -> bool:
    """Whether the manager has no means left to start DSH, and so never will by itself."""
    if not owner.forgotten_pattern:
        return False
    if not _reachable(owner):
        return True
    return bool(re.search(owner.forgotten_pattern, await ask(owner.alive, owner.env, check=False)))
