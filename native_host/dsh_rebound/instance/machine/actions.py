"""What the state machine asks to have done. Results come back as events."""

import msgspec

from dsh_rebound.instance.machine.events import AttemptFailed
from dsh_rebound.instance.machine.state import Job
from dsh_rebound.protocol.views import Outcome, Pending, Problem


class Action(msgspec.Struct, frozen=True):
    pass


# Done at once, before the next event


class PendResumes(Action, frozen=True):
    """Give each session that was running or had a queue a pending resume."""

    planned: bool
    request: Pending | None = None
    certain: bool = True
    """False if DSH may not have restarted at all."""


class TellCaller(Action, frozen=True):
    """Tell an agent why its request failed. With no problem, somebody else has fulfilled it."""

    request: Pending
    problem: Problem | None


class AddToHistory(Action, frozen=True):
    outcome: Outcome


class Halt(Action, frozen=True):
    """Cancel the job's running action."""


# Done in the background


class TakeStock(Action, frozen=True):
    """Look at a new boot's profile and find its manager."""


class MarkGood(Action, frozen=True):
    """Remember the profile with which the boot that began then was started."""

    began: float


class InspectEnd(Action, frozen=True):
    boot_at: float
    ended_at: float


class MeetNewcomer(Action, frozen=True):
    """Look after the other DSH that has taken this one's address."""


class DeliverPending(Action, frozen=True):
    """Resume the turns that we ended for a stop which then failed."""


# A job runs one of these at a time. Each new one cancels the last.


class JobAction(Action, frozen=True):
    job: Job


class Prepare(JobAction, frozen=True):
    """Find a mechanism, so that a refusal comes before anyone has waited."""

    good_since: float | None
    """When the boot began, if it is to be remembered as a good one first."""


class Rehearse(JobAction, frozen=True):
    pass


class Drain(JobAction, frozen=True):
    pass


class Record(JobAction, frozen=True):
    """Take the last look at the sessions and the profile, and lock the home."""


class Restart(JobAction, frozen=True):
    again: bool
    """A killed keeper may have done a part of it."""


class Stop(JobAction, frozen=True):
    pass


class Reconsider(JobAction, frozen=True):
    """A killed keeper may have asked DSH to stop. Give that time to show, then ask again."""


class MakeRoom(JobAction, frozen=True):
    """Lock the home, and see that no other DSH has it and no other program has the port."""

    after: AttemptFailed | None = None


class Start(JobAction, frozen=True):
    pass


class AwaitBoot(JobAction, frozen=True):
    """Watch a boot that a killed keeper set going."""


class Resume(JobAction, frozen=True):
    pass


class Explain(JobAction, frozen=True):
    """Find the cause of a failed boot, for the job's error."""

    problem: Problem
    exit_code: int | None = None
