"""All that a new keeper needs to take over an instance. No environment, no login."""

import time
from pathlib import Path
from typing import Literal

import msgspec

from dsh_rebound.base import files
from dsh_rebound.base.errors import ReboundError
from dsh_rebound.base.processes import Pid
from dsh_rebound.dsh.process.command import Command
from dsh_rebound.mechanisms.owner import Owner
from dsh_rebound.protocol.views import Action, Asker, Note, Pause, Pending, Phase, Reason, Step
from dsh_rebound.recovery.cut import Seen
from dsh_rebound.recovery.policy import Tally

VERSION = 1


class Boot(msgspec.Struct):
    id: str | None
    at: float
    bridge: str | None = None
    derived: str | None = None

    def is_same(self, other: "Boot") -> bool | None:
        """None if there is no telling. Gaining or losing the bridge is no restart."""
        for mine, theirs in ((self.bridge, other.bridge), (self.derived, other.derived)):
            if mine and theirs:
                return mine == theirs
        return None


class Started(msgspec.Struct):
    """How DSH was last started here."""

    command: Command
    cwd: str
    home: str
    variables: list[str]
    """Their names only."""
    output: list[str] = []
    """The files that its output goes to."""


class Job(msgspec.Struct, kw_only=True):
    id: str
    action: Action
    by: Asker = "person"
    began: float
    steps: list[Step] = []
    request: Pending | None = None
    now: bool = False
    skip_check: bool = False
    deadline: float | None = None
    old_boot: float = 0
    """When the boot that is to be replaced was first seen."""
    mechanism: str | None = None
    attempts: int = 0
    could_resume: bool = False
    unchanged: bool = False
    """The profile is known to be the one that last booted well."""
    notes: list[Note] = []

    @property
    def phase(self) -> Phase | None:
        return self.steps[-1].phase if self.steps else None

    @property
    def committed(self) -> bool:
        """Past the point where it can be cancelled."""
        return self.phase in ("stop", "start", "verify", "resume")


class Owed(msgspec.Struct, omit_defaults=True):
    """A session that a stop or an error may have taken something from."""

    seen: Seen
    cause: Literal["restart", "error", "limit", "loop"] = "restart"
    planned: bool = False
    prompt: str = ""
    prompt_id: str = ""
    due: float | None = None
    held: Reason | None = None
    detail: str = ""
    messages: int = 0


class Journal(msgspec.Struct, kw_only=True):
    version: int = VERSION
    urls: list[str]
    boot: Boot | None = None
    boots: list[float] = []
    scanned_to: float = 0
    pid: Pid | None = None
    started: Started | None = None
    owner: Owner | None = None
    job: Job | None = None
    pending: Pending | None = None
    seen: dict[str, Seen] = {}
    owed: dict[str, Owed] = {}
    tallies: dict[str, Tally] = {}
    pauses: list[Pause] = []

    def owe_what_was_seen(self) -> None:
        """At a new boot. What an earlier stop left unsettled keeps its earlier starting point."""
        planned = self.job is not None
        for session, seen in self.seen.items():
            if owed := self.owed.get(session):
                earlier, known = owed.seen, {message.key for message in owed.seen.queue}
                queue = [*earlier.queue, *(m for m in seen.queue if m.key not in known)]
                if seen.running or seen.turn > earlier.turn:
                    owed.seen, owed.cause, owed.planned = seen, "restart", planned
                    owed.held = owed.due = None
                owed.seen.seq, owed.seen.queue = min(seen.seq, earlier.seq), queue
                owed.seen.removed = (earlier.removed | seen.removed) - {m.key for m in seen.queue}
                owed.messages = len(queue)
            elif seen.running or seen.queue or seen.goal_armed:
                self.owed[session] = Owed(seen, planned=planned)
        request = self.job.request if self.job else None
        if request and request.continue_prompt and (caller := self.seen.get(request.session)):
            owed = self.owed.setdefault(request.session, Owed(caller, planned=True))
            owed.prompt, owed.prompt_id = request.continue_prompt, request.id
            owed.cause, owed.held, owed.due = "restart", None, None
        self.seen = {}

    def paused(self, session: str, now: float) -> bool:
        return any(p.session in ("", session) and p.lasts(now) for p in self.pauses)


def path(folder: Path) -> Path:
    return folder / "journal.json"


def load(folder: Path) -> Journal | None:
    return files.load(path(folder), Journal, VERSION)


def set_aside(file: Path, error: ReboundError) -> ReboundError:
    """Keep a damaged file under another name, so that work can go on. Gives the error to show."""
    if error.code != "damaged_state":
        return error
    kept = file.rename(file.with_name(f"{file.stem}.damaged-{time.time_ns()}.json"))
    return ReboundError(
        "damaged_state",
        f"{error.message} It is kept as {kept.name}. Try again to go on without it.",
    )
