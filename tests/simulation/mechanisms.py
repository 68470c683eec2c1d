"""A restart in place, a relaunch and a manager, each with the gaps in time that the real one has."""

import asyncio

from dsh_rebound.base.errors import BootFailed
from dsh_rebound.dsh.api.errors import NoAnswer
from dsh_rebound.mechanisms.base import Mechanism

LAUNCHER_STARTS_IN = 0.08
SPAWN_TAKES = 0.005
COMMAND_TAKES = 0.1


class _InMemory(Mechanism):
    def __init__(self, computer, name, facts):
        self.computer, self.name, self.facts = computer, name, facts
        self.grace = facts.settings.stop_grace_seconds
        self.dsh = computer.with_pid(facts.dsh.pid) if facts.dsh else None

    async def wait_then_kill(self, process):
        await asyncio.wait([process.exit], timeout=self.grace)
        process.kill()

    def ask_to_stop(self):
        self.computer.witness.we_end(self.dsh)
        self.dsh.thawed.set()
        self.dsh.terminate()

    async def stop(self):
        if self.dsh:
            self.ask_to_stop()
            await self.wait_then_kill(self.dsh)


class InPlace(_InMemory):
    async def restart(self):
        def begin_again(process):
            if process is self.dsh:
                process.then = lambda: self.computer.boot(
                    process.port, process.profile, process.pid
                )
                process.terminate()

        if not (self.dsh and self.facts.bridge):  # it is on its way out already
            return
        self.computer.witness.we_end(self.dsh)
        try:
            await self.facts.bridge.api.ask(begin_again, 40)
        except NoAnswer:
            return

    async def start(self):
        raise AssertionError("Nothing starts in place.")

    async def failure(self):
        pid = self.facts.local_pid
        for _ in range(int(self.grace / 0.25)):
            await asyncio.sleep(0.25 if self.computer.with_pid(pid) else 0)
        if self.facts.old_boot_holds_process() and (old := self.computer.with_pid(pid)):
            old.kill()
        while self.computer.with_pid(pid):
            await asyncio.sleep(0.25)
        raise BootFailed("DSH exited before it was ready")


class Relaunch(_InMemory):
    launcher = None

    async def restart(self):
        self._arm(self.dsh)
        await asyncio.sleep(0.001)  # a keeper can be killed here
        if self.dsh:
            self.ask_to_stop()

    async def restart_again(self):
        if not self.computer.launchers:
            await self.restart()
        elif self.dsh:
            self.ask_to_stop()

    async def start(self):
        self.computer.witness.we_start()
        self._arm(None)

    def _arm(self, old):
        self.computer.launchers.append(self)
        self.launcher = self.computer.spawn(self._launch(old))

    async def _launch(self, old):
        await asyncio.sleep(LAUNCHER_STARTS_IN)
        if old:
            await self.wait_then_kill(old)
        blocked = bool(self.computer.processes)
        self.spawning = True
        await asyncio.sleep(SPAWN_TAKES)
        self.computer.launchers.remove(self)
        if not blocked:
            profile = self.facts.launch.command.profile
            return await asyncio.shield(self.computer.boot(self.facts.address.port, profile).exit)
        return None

    async def failure(self):
        code = await asyncio.shield(self.launcher) if self.launcher else None
        if code is None:
            await asyncio.sleep(0.5)
            while self.computer.launchers or self.computer.processes:
                await asyncio.sleep(0.5)
        raise BootFailed("DSH exited before it was ready", code)


class Managed(_InMemory):
    """The manager ends whichever DSH it runs, whatever the keeper thinks that is."""

    async def _command(self, *, stop, start):
        computer = self.computer
        await asyncio.sleep(COMMAND_TAKES)
        if stop:
            computer.manager_wants_it = False
            for process in list(computer.processes):
                process.terminate()
                await self.wait_then_kill(process)
        if start:
            computer.manager_start()

    async def _end(self, *, start):
        for process in self.computer.processes:
            self.computer.witness.we_end(process)
        if self.dsh:
            self.dsh.thawed.set()
        await asyncio.shield(self.computer.spawn(self._command(stop=True, start=start)))

    async def restart(self):
        await self._end(start=True)

    async def stop(self):
        await self._end(start=False)

    async def start(self):
        self.computer.witness.we_start()
        await asyncio.shield(self.computer.spawn(self._command(stop=False, start=True)))

    async def failure(self):
        misses, last = 0, None
        while misses < 2:
            await asyncio.sleep(1.2)
            now = next(iter(self.computer.processes), None)
            misses += not now or last not in (None, now)
            last = now or last
        raise BootFailed("DSH does not stay up under supervisord")
