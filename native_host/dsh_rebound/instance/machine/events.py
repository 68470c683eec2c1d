"""What the state machine is told: observations, requests, and the results of its actions."""

import msgspec

from dsh_rebound.instance.machine.state import Condition, Job, Marks
from dsh_rebound.protocol.views import Conversation, Note, Pending, Problem, Work


class Event(msgspec.Struct, frozen=True):
    pass


# Observations


class Tick(Event, frozen=True):
    """Time has passed."""


class Probed(Event, frozen=True):
    condition: Condition
    marks: Marks = Marks()
    problem: Problem | None = None
    connected: bool = False
    began: float | None = None
    """When the boot began, if its process or its bridge tells."""
    leaving: bool = False
    """Its port has closed and its process is still there, as in a clean stop."""
    exit_code: int | None = None


class Disconnected(Event, frozen=True):
    pass


class PluginsListed(Event, frozen=True):
    active: list[str]


class EndInspected(Event, frozen=True):
    """What is known of a boot that ended unasked."""

    boot_at: float
    ended_at: float
    exit_code: int | None
    changed_at: float | None
    """The profile's latest change since the last good boot."""


class Faulted(Event, frozen=True):
    """Our own code failed."""

    problem: Problem


# Requests


class Requested(Event, frozen=True):
    job: Job


class Hurried(Event, frozen=True):
    pass


class Cancelled(Event, frozen=True):
    session: str | None
    """The agent that cancels, or None for a person."""


class Asked(Event, frozen=True):
    """An agent wants a restart or a stop."""

    request: Pending


class Approved(Event, frozen=True):
    request: str
    """Its ID. Empty for whichever waits."""


class Declined(Event, frozen=True):
    request: str
    problem: Problem
    tell: bool = True
    """False if the agent gets the problem as the answer to its call."""


# Results of a job's actions


class JobResult(Event, frozen=True):
    pass


class Prepared(JobResult, frozen=True):
    mechanism: str


class Surveyed(JobResult, frozen=True):
    ending: list[Work]


class Rehearsed(JobResult, frozen=True):
    notes: list[Note]
    ran: bool = True
    """False if a rehearsal is switched off or not possible."""
    verdict_at: float | None = None


class StillWaiting(JobResult, frozen=True):
    conversations: list[Conversation]


class Drained(JobResult, frozen=True):
    pass


class ProfileChanged(JobResult, frozen=True):
    """The verdict that let the job through no longer holds."""


class Cleared(JobResult, frozen=True):
    """The home is locked, and this mechanism may go ahead."""

    mechanism: str


class Noted(JobResult, frozen=True):
    notes: list[Note]


class Stopped(JobResult, frozen=True):
    pass


class AttemptFailed(JobResult, frozen=True):
    """The mechanism knows that no new boot is coming."""

    problem: Problem
    exit_code: int | None = None


class Resumed(JobResult, frozen=True):
    pid: int | None
    resumed: list[str]
    held: list[str]


class Failed(JobResult, frozen=True):
    problem: Problem
    exit_code: int | None = None
