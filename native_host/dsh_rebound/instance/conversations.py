"""What we keep about an instance's conversations, so that none loses anything at a stop."""

from collections.abc import Iterable
from typing import Literal

import msgspec
from msgspec import field

from dsh_rebound.dsh.api.mirror import Session
from dsh_rebound.protocol.views import Pause, Pending, Reason
from dsh_rebound.recovery.interruption import SessionSnapshot
from dsh_rebound.recovery.policy import Tally


class PendingResume(msgspec.Struct, omit_defaults=True):
    """A session that a stop or an error may have taken something from."""

    snapshot: SessionSnapshot = field(name="seen")
    cause: Literal["restart", "error", "limit", "loop"] = "restart"
    planned: bool = False
    """The stop was one of ours."""
    prompt: str = ""
    """The note that an agent left itself when it asked for the restart."""
    prompt_id: str = ""
    due: float | None = None
    held: Reason | None = None
    """Why it waits for a person."""
    detail: str = ""
    messages: int = 0
    """How many queued messages only we still have."""


class Conversations(msgspec.Struct, kw_only=True):
    snapshots: dict[str, SessionSnapshot] = field(name="seen", default_factory=dict)
    """Of the sessions that the latest boot has loaded."""
    resumes: dict[str, PendingResume] = field(name="owed", default_factory=dict)
    tallies: dict[str, Tally] = {}
    pauses: list[Pause] = []
    scanned_to: float = 0
    """The boot after which we last searched for turns that were cut while no keeper ran."""

    def record(self, sessions: Iterable[Session], now: float) -> None:
        for session in sessions:
            self.snapshots[session.id] = SessionSnapshot.of(session, now)
            if resume := self.resumes.get(session.id):
                resume.snapshot.removed |= session.removed
                resume.snapshot.removed -= {message.key for message in session.queue}

    def pend_resumes(self, *, planned: bool, request: Pending | None = None) -> None:
        """After a new boot, each session that was running or had a queue gets a pending resume."""
        for session, snapshot in self.snapshots.items():
            if session in self.resumes:
                _add_later(self.resumes[session], snapshot, planned=planned)
            elif snapshot.running or snapshot.queue or snapshot.goal_armed:
                self.resumes[session] = PendingResume(snapshot, planned=planned)
        if request and request.continue_prompt and (caller := self.snapshots.get(request.session)):
            resume = self.resumes.setdefault(request.session, PendingResume(caller, planned=True))
            resume.prompt, resume.prompt_id = request.continue_prompt, request.id
            resume.cause, resume.held, resume.due = "restart", None, None
        self.snapshots = {}

    def take_over(self, other: "Conversations") -> None:
        """Move here all that a stopped instance of the same home has kept."""
        other.pend_resumes(planned=False)
        for session, theirs in other.resumes.items():
            if mine := self.resumes.get(session):
                earlier, later = sorted((mine, theirs), key=lambda resume: resume.snapshot.at)
                _add_later(earlier, later.snapshot, planned=later.planned)
                theirs = earlier
            self.resumes[session] = theirs
        self.tallies = other.tallies | self.tallies
        self.pauses = [*self.pauses, *(pause for pause in other.pauses if pause not in self.pauses)]
        self.scanned_to = max(self.scanned_to, other.scanned_to)

    def clear(self) -> None:
        self.snapshots, self.resumes, self.tallies, self.pauses = {}, {}, {}, []

    def paused(self, session: str, now: float) -> bool:
        return any(p.session in ("", session) and p.lasts(now) for p in self.pauses)

    def held(self) -> list[str]:
        return [session for session, resume in self.resumes.items() if resume.held]

    def title(self, session: str) -> str:
        resume = self.resumes.get(session)
        snapshot = resume.snapshot if resume else self.snapshots.get(session)
        return snapshot.title if snapshot else ""

    @property
    def holds_messages(self) -> bool:
        return bool(self.resumes) or any(snapshot.queue for snapshot in self.snapshots.values())


def _add_later(resume: PendingResume, later: SessionSnapshot, *, planned: bool) -> None:
    """A resume that is still pending at the next stop keeps its own queue and place in the log."""
    earlier, known = resume.snapshot, {message.key for message in resume.snapshot.queue}
    queue = [*earlier.queue, *(message for message in later.queue if message.key not in known)]
    removed = (earlier.removed | later.removed) - {message.key for message in later.queue}
    if later.running or later.turn > earlier.turn:
        resume.snapshot, resume.cause, resume.planned = later, "restart", planned
        resume.held = resume.due = None
    resume.snapshot.seq, resume.snapshot.queue = min(later.seq, earlier.seq), queue
    resume.snapshot.removed, resume.messages = removed, len(queue)
