"""All that the core asks of the machine that it runs on. The simulation stands in for this."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.base.processes import Pid
from dsh_rebound.base.settings import RehearsalSettings
from dsh_rebound.dsh.address import Address
from dsh_rebound.dsh.api import bridge
from dsh_rebound.dsh.api.adapter import PATIENCE_SECONDS, Adapter
from dsh_rebound.dsh.api.route import Route
from dsh_rebound.dsh.api.v0_2.calls import Dsh02
from dsh_rebound.dsh.process import listeners
from dsh_rebound.dsh.process.command import Launch
from dsh_rebound.dsh.process.listeners import Listener
from dsh_rebound.mechanisms import build, log_files, managed, managers
from dsh_rebound.mechanisms.base import Mechanism
from dsh_rebound.mechanisms.commands import ask, run
from dsh_rebound.mechanisms.owner import Owner
from dsh_rebound.rehearsal.rehearser import Rehearser
from dsh_rebound.repair.repairs import Repairs


class System:
    def adapter(self, address: Address) -> Adapter:
        return Dsh02(Route(address))

    async def listening(self, address: Address) -> bool:
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                loop = asyncio.get_running_loop()
                transport, _ = await loop.create_connection(
                    asyncio.Protocol, address.host, address.port
                )
        except TimeoutError:
            return address.loopback  # the backlog of a frozen process is full
        except OSError:
            return False
        transport.close()
        return True

    async def behind(self, address: Address, likely: Pid | None = None) -> Listener | None:
        return await asyncio.to_thread(listeners.behind, address, likely)

    async def discover(self, known: list[int]) -> list[Address]:
        return await asyncio.to_thread(lambda: list(listeners.discover(known)))

    async def dsh_on(self, home: Path) -> tuple[Pid, Launch] | None:
        """A DSH process on this home, whether it listens yet or not."""
        return await asyncio.to_thread(listeners.on_home, home)

    def still_listens(self, listener: Listener) -> bool:
        return listener.still_there()

    def alive(self, pid: Pid) -> bool:
        return bool(pid.process())

    def launched_by_us(self, pid: Pid, folder: Path) -> bool:
        """Our launcher has the instance's folder in its command line."""
        with suppress(psutil.Error):
            parents = psutil.Process(pid.number).parents()[:2]  # past a wrapper
            return any(str(folder) in parent.cmdline() for parent in parents)
        return False

    def output_files(self, pid: Pid) -> list[str]:
        return log_files.written_by(pid.number)

    def bridge_record(self, home: Path, port: int) -> bridge.Record | None:
        return bridge.record(home, port)

    async def owner_of(self, address: Address, listener: Listener | None) -> Owner | None:
        return await managers.owner_of(address, listener)

    async def generation(self, owner: Owner) -> str:
        """Text that changes each time the manager starts DSH. Empty if it has none."""
        return await ask(owner.generation, owner.env, check=False) if owner.generation else ""

    async def has_forgotten(self, owner: Owner) -> bool:
        return await managed.has_forgotten(owner)

    async def tidy(self, owner: Owner) -> None:
        for command in owner.tidy:
            with suppress(ReboundError):
                await run(command, owner.env)

    def mechanism(self, name: str, facts: build.Facts) -> Mechanism:
        return build.mechanism(name, facts)

    def rehearser(
        self,
        launch: Launch,
        folder: Path,
        settings: Callable[[], RehearsalSettings],
        on_change: Callable[[], None],
    ) -> Rehearser:
        return Rehearser(launch, folder, settings, on_change, Repairs)
