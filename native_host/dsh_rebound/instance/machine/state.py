"""What the keeper knows of an instance. Every value is immutable."""

from typing import Literal

import msgspec

from dsh_rebound.protocol import views
from dsh_rebound.protocol.views import (
    Action,
    Asker,
    Conversation,
    Note,
    Outcome,
    Pending,
    Phase,
    Problem,
    Step,
    Work,
)

Condition = Literal["running", "starting", "unresponsive", "stopped"]

PROBATION_SECONDS = 30
_LEFT_DOWN = ("boot_failed", "boot_timeout", "port_taken")


class Marks(msgspec.Struct, frozen=True, kw_only=True):
    """What tells one boot from another. A probe may find both, one or neither."""

    bridge: str | None = None
    """The ID that the bridge made up when it loaded."""
    derived: str | None = None
    """A digest of the process and its listening socket, or of the manager's count of starts."""

    def same_boot(self, other: "Marks") -> bool | None:
        """None if there is no telling. Gaining or losing the bridge is no restart."""
        for mine, theirs in ((self.bridge, other.bridge), (self.derived, other.derived)):
            if mine and theirs:
                return mine == theirs
        return None


class Boot(Marks, frozen=True, kw_only=True):
    id: str | None
    """The one that clients see."""
    at: float
    """When we first saw it. A job names its boot by this."""
    ended: bool = False
    orderly: bool = False
    """It was seen to end because somebody asked it to."""


class Job(msgspec.Struct, frozen=True, kw_only=True):
    """A restart, stop or start that is under way."""

    id: str
    action: Action
    by: Asker = "person"
    began: float
    steps: list[Step] = []
    request: Pending | None = None
    now: bool = False
    skip_check: bool = False
    deadline: float | None = None
    """When the drain stops waiting."""
    old_boot: float = 0
    """The `at` of the boot that this job ends. It never touches another."""
    give_up_at: float | None = None
    """When the wait for the next boot ends."""
    mechanism: str | None = None
    attempts: int = 0
    could_resume: bool = False
    """We were connected up to the stop, so we know what was running."""
    rehearsed: bool = False
    verdict_at: float | None = None
    """Of the verdict that let it through. None if the profile needed none."""
    ending: list[Work] = []
    notes: list[Note] = []

    @property
    def phase(self) -> Phase | None:
        return self.steps[-1].phase if self.steps else None

    @property
    def committed(self) -> bool:
        """Past the point where it can be cancelled."""
        return self.phase in ("stop", "start", "verify", "resume")

    @property
    def unchanged(self) -> bool:
        """The profile is known to be the one that last booted well."""
        return self.rehearsed and self.verdict_at is None


class Probation(msgspec.Struct, frozen=True):
    """A boot that has yet to show that its profile is a good one."""

    boot_at: float
    began: float
    passed: bool = False

    @property
    def ends(self) -> float:
        return self.began + PROBATION_SECONDS


class State(msgspec.Struct, frozen=True, kw_only=True):
    # These outlast the keeper, in the journal and the history.
    boot: Boot | None = None
    """The latest boot that became ready or that a job named."""
    boots: list[float] = []
    """When each boot began that followed a crash or an agent's restart, to recognise a storm."""
    job: Job | None = None
    pending: Pending | None = None
    last: Outcome | None = None

    # A new keeper finds these out again.
    condition: Condition | None = None
    """None until the first probe."""
    problem: Problem | None = None
    marks: Marks = Marks()
    """Of whatever answered the latest probe."""
    confirmed: bool = False
    """This keeper has itself seen `boot`, rather than read of it in the journal."""
    connected: bool = False
    acting: bool = False
    """An action of the job is running."""
    waiting: list[Conversation] = []
    probation: Probation | None = None
    down_since: float | None = None
    """Set for a moment after DSH has gone unasked, in case it comes straight back."""
    plugins: list[str] = []
    fault: Problem | None = None
    """Our own last failure with this boot."""

    @property
    def up(self) -> bool:
        return self.condition not in (None, "stopped")

    @property
    def serving(self) -> bool:
        """`boot` is still there, though it may not answer."""
        return bool(self.up and self.boot and not self.boot.ended)

    @property
    def boot_at(self) -> float:
        return self.boot.at if self.boot else 0

    @property
    def displaced(self) -> bool:
        """A DSH of another home or profile has this one's address."""
        return bool(self.problem and self.problem.code == "port_taken")

    @property
    def status(self) -> views.State:
        """The condition, or "failed" if DSH is down by a fault rather than by someone's wish."""
        if self.condition and self.up:
            return self.condition
        last = self.last
        if self.job or not last or not last.error or last.error.code not in _LEFT_DOWN:
            return "stopped"
        return "failed" if last.began + last.seconds >= self.boot_at else "stopped"

    def summary(self) -> str:
        """For the log. It holds nothing that a person or a model wrote."""
        words: list[str] = [self.status if self.condition else "unknown"]
        if boot := self.boot:
            words.append(f"boot {(boot.id or '?')[:8]}{' ended' * boot.ended}")
        if self.connected:
            words.append("connected")
        if self.problem:
            words.append(self.problem.code)
        if job := self.job:
            words.append(f"{job.action} {job.id[:8]} at {job.phase or 'plan'}")
        if self.pending:
            words.append(f"{self.pending.action} awaits approval")
        return ", ".join(words)
