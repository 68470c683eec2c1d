"""What a connected DSH tells us as it happens, in terms that every generation shares."""

import msgspec

from dsh_rebound.dsh.api.events import Event, Inbox


class Subagent(msgspec.Struct):
    session: str
    parent: str
    label: str
    running: bool | None


class Listed(msgspec.Struct):
    """What was loaded when we connected."""

    sessions: list[str]
    """The root sessions."""
    subagents: list[Subagent] = []


class QuestionClosed(msgspec.Struct):
    question: str


class AboutSession(msgspec.Struct):
    """By itself: a sign of life from a session that tells us nothing more."""

    session: str


class Added(AboutSession):
    pass


class Removed(AboutSession):
    """DSH has unloaded the session."""


class Unfollowed(AboutSession):
    """DSH sends no more about the session. It does this to all of them when it stops."""


class Snapshot(AboutSession, kw_only=True):
    """The first update of a session that we follow."""

    seq: int
    title: str
    turn: int
    recent: list[Event]
    truncated: bool
    """The log is longer than `recent`."""
    inbox: Inbox
    has_goal: bool
    answer: str | None
    """The answer so far, if the model is writing one."""


class Logged(AboutSession):
    event: Event


class AnswerBegan(AboutSession):
    pass


class Wrote(AboutSession):
    text: str
    thinking: bool


class StatusChanged(AboutSession):
    running: bool


class JobsListed(AboutSession):
    jobs: dict[str, str]
    """The command of each that runs, by its ID."""


class GoalChanged(AboutSession):
    armed: bool


class QuestionAsked(AboutSession):
    """The turn waits for a person's answer or approval."""

    question: str


Update = Listed | Subagent | QuestionClosed | AboutSession
