"""What we keep about an instance's conversations, so that none loses anything at a stop."""

from collections.abc import Iterable
from typing import Literal

import msgspec
from msgspec import field

from dsh_rebound.dsh.api.session import Session
from dsh_rebound.protocol.views import Action, Pause, Pending, Problem, Reason, Work
from dsh_rebound.recovery.interruption import SessionSnapshot
from dsh_rebound.recovery.policy import Tally

_KEPT_STOPS = 20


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
    ended: list[Work] = []
    """What the stop ended beside the turn."""
    restarted: bool = True
    """False from when we end its turn until the next boot."""
    ended_by_us: bool = False
    cancelled_turn: int | None = None
    """The turn that we ended with DSH's own cancel call, which the log shows as the user's Stop."""
    cancelled_at: float = 0


class Reply(msgspec.Struct):
    """What became of an agent's request, until the agent has been told."""

    request: str
    session: str
    action: Action
    problem: Problem | None
    at: float


class Conversations(msgspec.Struct, kw_only=True):
    snapshots: dict[str, SessionSnapshot] = field(name="seen", default_factory=dict)
    """Of the sessions that the latest boot has loaded."""
    resumes: dict[str, PendingResume] = field(name="owed", default_factory=dict)
    replies: list[Reply] = []
    tallies: dict[str, Tally] = {}
    pauses: list[Pause] = []
    scanned_to: float = 0
    """The boot after which we last searched for turns that were cut while no keeper ran."""

    def record(self, sessions: Iterable[Session], now: float, stopping_at: float | None) -> None:
        for session in sessions:
            self.snapshots[session.id] = SessionSnapshot.of(session, now, stopping_at)
            if resume := self.resumes.get(session.id):
                resume.snapshot.removed |= session.removed
                resume.snapshot.removed -= {message.key for message in session.queue}

    def pend_ended_turn(self, session: Session, now: float, *, as_user: bool) -> None:
        """Before we end a turn for a stop. Afterwards the session will look idle."""
        resume = self._pend(session.id, SessionSnapshot.of(session, now, now), planned=True)
        resume.restarted, resume.ended_by_us = False, True
        resume.cancelled_turn, resume.cancelled_at = session.turn if as_user else None, now

    def pend_resumes(
        self, *, planned: bool, request: Pending | None = None, certain: bool = True
    ) -> None:
        """After a boot, each session that was at work or had a queue gets a pending resume.

        Without `certain`, DSH may not have restarted at all.
        """
        for session, snapshot in self.snapshots.items():
            work = snapshot.work if certain else []
            if (
                session in self.resumes
                or snapshot.running
                or snapshot.queue
                or snapshot.goal_armed
                or work
            ):
                resume = self._pend(session, snapshot, planned=planned)
                resume.ended = list(dict.fromkeys([*resume.ended, *work]))
        for resume in self.resumes.values():
            resume.restarted |= certain
        if request and request.continue_prompt:
            caller = self.snapshots.get(request.session)
            if caller and request.session not in self.resumes:
                self.resumes[request.session] = PendingResume(caller)
            if asker := self.resumes.get(request.session):
                asker.prompt, asker.prompt_id = request.continue_prompt, request.id
                asker.cause, asker.held, asker.due, asker.planned = "restart", None, None, True
        self.snapshots = {}

    def _pend(self, session: str, snapshot: SessionSnapshot, *, planned: bool) -> PendingResume:
        if session in self.resumes:
            _add_later(self.resumes[session], snapshot, planned=planned)
        else:
            self.resumes[session] = PendingResume(snapshot, planned=planned)
        return self.resumes[session]

    def add_reply(self, request: Pending, problem: Problem | None, now: float) -> None:
        if request.session:
            self.replies.append(Reply(request.id, request.session, request.action, problem, now))

    def take_over(self, other: "Conversations") -> None:
        """Move here all that a stopped instance of the same home has kept."""
        other.pend_resumes(planned=False)
        for session, theirs in other.resumes.items():
            if mine := self.resumes.get(session):
                earlier, later = sorted((mine, theirs), key=lambda resume: resume.snapshot.at)
                _add_later(earlier, later.snapshot, planned=later.planned)
                earlier.ended = list(dict.fromkeys([*earlier.ended, *later.ended]))
                theirs = earlier
            self.resumes[session] = theirs
        self.replies += other.replies
        self.tallies = other.tallies | self.tallies
        self.pauses = [*self.pauses, *(pause for pause in other.pauses if pause not in self.pauses)]
        self.scanned_to = max(self.scanned_to, other.scanned_to)

    def clear(self) -> None:
        self.snapshots, self.resumes, self.tallies, self.pauses = {}, {}, {}, []
        self.replies.clear()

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
    stops = list(dict.fromkeys([*earlier.stops, *later.stops]))[-_KEPT_STOPS:]
    # A turn that we have ended may still show as running in the mirror for a moment.
    if later.turn > earlier.turn or (later.running and resume.restarted):
        later.goal_armed |= earlier.goal_armed and not resume.restarted  # we had paused it
        resume.snapshot, resume.cause, resume.planned = later, "restart", planned
        resume.held = resume.due = None
    resume.snapshot.seq, resume.snapshot.queue = min(later.seq, earlier.seq), queue
    resume.snapshot.removed, resume.snapshot.stops, resume.messages = removed, stops, len(queue)
