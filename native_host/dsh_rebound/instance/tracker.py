"""The process behind an instance: which it is, how it was started, and which manager owns it."""

import asyncio
import time
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from dsh_rebound.base import variables
from dsh_rebound.base.errors import ReboundError
from dsh_rebound.dsh.address import Address
from dsh_rebound.dsh.api.bridge import Record
from dsh_rebound.dsh.process.command import Launch
from dsh_rebound.dsh.process.listeners import Listener
from dsh_rebound.instance import environment
from dsh_rebound.instance.context import Context
from dsh_rebound.instance.journal import Journal, Started
from dsh_rebound.mechanisms.owner import Owner

Identity = tuple[str, str]
"""A DSH home and a profile."""

_KILLED = 137


def identity_of(listener: Listener | None) -> Identity | None:
    """None unless it is a DSH whose files we share."""
    launch = listener.launch if listener and listener.ours else None
    return (str(launch.home), launch.command.profile) if launch else None


class ProcessTracker:
    """Others read its attributes. Only its own methods change them."""

    def __init__(
        self,
        context: Context,
        folder: Path,
        stored: Journal,
        on_change: Callable[[], None],
        on_fault: Callable[[Exception], ReboundError],
    ) -> None:
        self._context, self._system, self._folder = context, context.system, folder
        self._on_change, self._on_fault = on_change, on_fault
        self.pid, self.started, self.owner = stored.pid, stored.started, stored.owner
        """Of the last process seen, which may have ended."""
        self.listener: Listener | None = None
        self._launch: Launch | None = None
        self._offered: dict[str, str] = {}
        self._asking: asyncio.Task[Owner | ReboundError | None] | None = None
        self._exit: asyncio.Future[int] | None = None

    @property
    def identity(self) -> Identity | None:
        return (self.started.home, self.started.command.profile) if self.started else None

    @property
    def home(self) -> Path | None:
        return Path(self.started.home) if self.started else None

    @property
    def log(self) -> Path:
        """Where our launcher writes DSH's output."""
        return self._folder / "dsh.log"

    @property
    def launched_here(self) -> bool:
        """This keeper's launcher is DSH's parent."""
        return self._exit is not None

    def adopt(self, listener: Listener | None, *, was_up: bool = False) -> None:
        """Take note of the process that listens at the instance's address."""
        launch = listener.launch if listener else None
        pid = listener.pid if listener and launch else None
        still_hidden = was_up and not (listener or self.listener)
        if not still_hidden and (not pid or pid != self.pid):
            self._asking = None
        self.listener = listener
        if not (listener and launch):
            return
        self._context.secrets.include(launch)
        self.pid, before = listener.pid, self.started
        self._launch = self.started = None
        if listener.ours:
            ours = self._system.launched_by_us(listener.pid, self._folder)
            output = [str(self.log)] if ours else self._system.output_files(listener.pid)
            self._launch, self._exit = launch, self._exit if ours else None
            values = variables.storable(launch.env, self._context.secrets())
            self.started = Started(
                launch.command, launch.cwd, str(launch.home), sorted(launch.env), output, values
            )
            if before and (lacking := [name for name in before.lacking if name not in launch.env]):
                since = before.lacking_since
                self.started = replace(self.started, lacking=lacking, lacking_since=since)
        wanted = self.started.lacking if self.started else []
        self._offered = {name: value for name, value in self._offered.items() if name in wanted}

    def lose(self) -> None:
        self.listener = None

    def launched(self, exit_code: asyncio.Future[int]) -> None:
        self._exit = exit_code
        if self.started:
            self.started = replace(self.started, output=[str(self.log)])
        self.note_lacking()

    @property
    def _ours_to_start(self) -> bool:
        """Otherwise a manager or the user's own command gives DSH its environment."""
        managed = self.owner and not self.owner.respawn
        return not (managed or self._context.settings().restart.command)

    def offer_environment(self, offered: dict[str, str]) -> None:
        """Take from a caller's shell the variables whose values we don't have."""
        known = self._launch.env if self._launch else {}
        for name in self.started.names if self.started and self._ours_to_start else ():
            if offered.get(name) and name not in known:
                self._offered[name] = offered[name]

    @property
    def has_offer(self) -> bool:
        """A new process would have variables that the running one lacks."""
        return bool(self._offered)

    def last_launch(self) -> tuple[Launch | None, list[str]]:
        """How to start DSH, and the variables that it had and that can't be restored."""
        if not self.started:
            return None, []
        if self._launch:
            launch = replace(self._launch, env=self._launch.env | self._offered)
        else:
            launch = environment.restored(self.started, self._offered)
        self._context.secrets.include(launch)
        return launch, environment.missing(self.started, launch) if self._ours_to_start else []

    def note_lacking(self) -> None:
        """Before a start of ours: the new process will not show what it should have had."""
        missing = self.last_launch()[1]
        if self.started and not set(missing) <= set(self.started.lacking):
            lacking = sorted({*missing, *self.started.lacking})
            self.started = replace(self.started, lacking=lacking, lacking_since=time.time())
            self._on_change()

    def lacking(self) -> list[str]:
        """The variables that the last process had to do without."""
        if not (self.started and self._launch and self._ours_to_start):
            return []
        return environment.missing(self.started, self._launch)

    def forget_lacking(self) -> None:
        if self.started and self.started.lacking:
            self.started, self._offered = replace(self.started, lacking=[], lacking_since=0), {}
            self._on_change()

    @property
    def holds_variables(self) -> bool:
        """A new keeper could not start DSH with all the variables that this one can."""
        launch, missing = self.last_launch()
        if not (self.started and launch and self._ours_to_start):
            return False
        return environment.missing(self.started, environment.restored(self.started, {})) != missing

    def bridge_record(self, port: int) -> Record | None:
        """What the bridge of the last process wrote."""
        record = self._system.bridge_record(self.home, port) if self.home else None
        return record if record and self.pid and record.pid == self.pid.number else None

    def exit_code(self, port: int) -> int | None:
        """Of the DSH that has just ended, from its launcher or its bridge."""
        if self._exit and self._exit.done():
            return self._exit.result()
        if record := self.bridge_record(port):
            # A bridge that wrote no exit code had no chance to.
            return _KILLED if record.exit_code is None else record.exit_code
        return None

    @property
    def ownership(self) -> Owner | ReboundError | None:
        """The last answer of `find_owner`. An error if a manager could not be asked."""
        asking = self._asking
        return asking.result() if asking and asking.done() else self.owner

    async def find_owner(self, at: Address, *, again: bool = False) -> Owner | ReboundError | None:
        """Managers are asked once for each process. With `again`, a failure is not final."""
        if not self._asking or (again and isinstance(self.ownership, ReboundError)):
            self._asking = self._context.spawn(self._ask_managers(at, self.listener))
            self._asking.add_done_callback(lambda _: self._on_change())
        return await asyncio.shield(self._asking)

    def forget_owner(self) -> None:
        self.owner = self._asking = None

    async def _ask_managers(
        self, at: Address, listener: Listener | None
    ) -> Owner | ReboundError | None:
        try:
            owner = await self._system.owner_of(at, listener)
        except ReboundError as error:
            return error
        except Exception as fault:
            return self._on_fault(fault)
        # A manager does not confirm a DSH that has just ended, and is its owner all the same.
        if self._system.still_listens(listener) if listener else await self._system.listening(at):
            self.owner = owner
        return self.owner
