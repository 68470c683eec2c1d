"""Restarting through the manager that owns DSH."""

import asyncio
import re
from typing import NoReturn

from dsh_rebound.errors import ReboundError
from dsh_rebound.mechanisms.base import BootFailed, Mechanism, gone, wake
from dsh_rebound.mechanisms.owner import Argv, Owner, run
from dsh_rebound.processes import Pid

_SLACK_SECONDS = 15
_CHECK_SECONDS = 1.5


class Managed(Mechanism):
    def __init__(self, owner: Owner, grace: float, frozen: Pid | None = None) -> None:
        self.name, self.evidence = owner.name, owner.evidence
        self._owner, self._grace, self._frozen = owner, grace, frozen

    async def restart(self) -> None:
        await self._run(self._owner.restart)

    async def stop(self) -> None:
        await self._run(self._owner.stop)

    async def start(self) -> None:
        await self._run(self._owner.start)

    async def _run(self, commands: list[Argv]) -> None:
        if not commands:
            raise ReboundError("no_mechanism", f"The mechanism `{self.name}` can't do that.")
        # Some managers wait minutes, or for ever, for a process that ignores their signal.
        backstop = self._frozen and asyncio.create_task(gone(self._frozen, self._grace))
        try:
            if self._frozen:
                wake(self._frozen)
            for command in commands:
                await run(command, self._owner.env, seconds=self._grace + _SLACK_SECONDS)
            if backstop:
                await backstop
        finally:
            if backstop:
                backstop.cancel()

    async def failure(self) -> NoReturn:
        misses = 0
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            if not self._owner.alive:
                continue
            said = await run(self._owner.alive, self._owner.env, check=False)
            found = re.search(self._owner.alive_pattern, said)
            code = found.groupdict().get("code") if found else None
            # Not in a row: a manager may keep starting a DSH that keeps dying.
            misses += not found or code is not None
            if misses >= 2:
                message = f"DSH does not stay up under {self.name}"
                raise BootFailed(message, int(code) if code else None)
