"""All that a new keeper needs to take over an instance. It holds no secret and no login."""

import time
from pathlib import Path

import msgspec

from dsh_rebound.base import files
from dsh_rebound.base.errors import ReboundError
from dsh_rebound.base.processes import Pid
from dsh_rebound.dsh.process.command import Command
from dsh_rebound.instance.conversations import Conversations
from dsh_rebound.instance.machine.state import Boot, Job
from dsh_rebound.mechanisms.owner import Owner
from dsh_rebound.protocol.views import Pending

VERSION = 2


class Started(msgspec.Struct, frozen=True):
    """How DSH was last started on this machine."""

    command: Command
    cwd: str
    home: str
    variables: list[str]
    """Their names only."""
    output: list[str] = []
    """The files that its output goes to."""
    values: dict[str, str] = {}
    """Of the variables that are plainly no secret."""
    lacking: list[str] = []
    """Variables that an earlier DSH had, and that we had to start one without."""
    lacking_since: float = 0

    @property
    def names(self) -> list[str]:
        """Of all the variables that the next DSH should have."""
        return [*self.variables, *self.lacking]


class Journal(Conversations, kw_only=True):
    version: int = VERSION
    urls: list[str]
    former_urls: list[str] = msgspec.field(default_factory=list)
    boot: Boot | None = None
    boots: list[float] = msgspec.field(default_factory=list)
    job: Job | None = None
    pending: Pending | None = None
    pid: Pid | None = None
    started: Started | None = None
    owner: Owner | None = None

    def conversations(self) -> Conversations:
        return Conversations(
            **{name: getattr(self, name) for name in Conversations.__struct_fields__}
        )


def path(folder: Path) -> Path:
    return folder / "journal.json"


def load(folder: Path) -> Journal | None:
    stored = files.load(path(folder), Journal, VERSION)
    if stored and stored.version == 1:
        # It did not say when DSH had hung up, but that is when it took its last snapshots.
        for snapshot in (
            *stored.snapshots.values(),
            *(r.snapshot for r in stored.resumes.values()),
        ):
            snapshot.stops = [(snapshot.seq, snapshot.at)]
    return stored


def set_aside(file: Path, error: ReboundError) -> ReboundError:
    """Keep a damaged file under another name, so that work can go on. Gives the error to show."""
    if error.code != "damaged_state":
        return error
    try:
        kept = file.rename(file.with_name(f"{file.stem}.damaged-{time.time_ns()}.json"))
    except OSError:
        return error
    return ReboundError(
        "damaged_state",
        f"{error.message} It is kept as {kept.name}. Try again to go on without it.",
    )
