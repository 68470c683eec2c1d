"""A process manager that owns a DSH, told as the commands that work it."""

from collections.abc import Awaitable, Callable
from functools import cached_property

import msgspec
import psutil

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.base.processes import Pid
from dsh_rebound.dsh.address import Address
from dsh_rebound.dsh.process.listeners import Listener, shares_namespace
from dsh_rebound.mechanisms.commands import Argv
from dsh_rebound.mechanisms.lineage import Member, Tie, tie

GRACE = "{grace}"
"""A word of a command that stands for the stop grace in whole seconds."""


class Owner(msgspec.Struct, kw_only=True, omit_defaults=True):
    """Stored, so that Start works after a crash. Nothing secret may go in here."""

    name: str
    evidence: str
    restart: list[Argv] = []
    """Each list of commands runs in order."""
    stop: list[Argv] = []
    start: list[Argv] = []
    """Must do no harm if DSH runs already."""
    harmless: str = ""
    """What a command prints when it fails and the rest should go on all the same."""
    orphans: bool = False
    """The manager ends only a wrapper above DSH, so DSH itself is ours to end."""
    daemon: Pid | None = None
    """The commands are good only while this process lives."""
    alive: Argv = []
    alive_pattern: str = ""
    """What `alive` prints while DSH runs or boots.

    A group named `code` may give an exit code, and one named `run` what changes at each start.
    """
    forgotten_pattern: str = ""
    """What `alive` prints once a manager that keeps no stopped programs has let go of DSH."""
    generation: Argv = []
    """Prints something else after each start. For a DSH whose process we can't see."""
    logs: list[Argv] = []
    log_files: list[str] = []
    env: dict[str, str] = {}
    preferred: bool = False
    """Goes before a restart in place."""
    respawn: Argv = []
    """For tmux: runs the command appended to it in DSH's old place, after `stop` has been run."""
    tidy: list[Argv] = []
    """Undoes `stop`'s changes to the manager, once DSH is back."""


class Target(msgspec.Struct, dict=True):
    """What a manager is asked to recognise."""

    address: Address
    listener: Listener | None
    ancestors: list[psutil.Process]
    """DSH first, then its parents. Empty if DSH's own process is not in sight."""
    env: dict[str, str]

    @cached_property
    def members(self) -> list[Member]:
        return [Member.of(process) for process in self.ancestors]

    def depth_of(self, pid: int) -> int | None:
        return next((i for i, process in enumerate(self.ancestors) if process.pid == pid), None)

    def below(self, *programs: str) -> int | None:
        """The depth of the child of the nearest such program, unless that is in a container."""
        for depth, member in enumerate(self.members[1:]):
            if member.program in programs:
                return depth if shares_namespace(self.ancestors[depth + 1], "pid") else None
        return None

    def tie(self, depth: int) -> Tie:
        return tie(self.members[: depth + 1])

    def is_for_dsh(self, depth: int, manager: str) -> bool:
        """Whether the manager's process is there to run DSH. Raises if there is no telling."""
        found = self.tie(depth)
        if found == "unclear":
            raise ReboundError(
                "no_mechanism",
                f"DSH was started by {self.members[depth].program}, which {manager} runs and may "
                "start again. Add the bridge with `dsh-rebound install`, set restart.command, or "
                "set restart.mechanism to relaunch if that program outlives DSH.",
            )
        return found != "inside"


class Claim(msgspec.Struct, frozen=True):
    owner: Owner
    depth: int
    """Where in `ancestors` the process is that the manager confirmed. The nearest claim wins."""


Detector = Callable[[Target], Awaitable[Claim | None]]
"""Gives None if the manager is not the owner. Raises if it seems to be but can't be asked."""
