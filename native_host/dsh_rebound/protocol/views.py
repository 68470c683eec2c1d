"""What the keeper tells its clients. `extension/shared/protocol.js` is generated from this."""

from typing import Any, Literal

import msgspec

from dsh_rebound.base.errors import Code, ReboundError
from dsh_rebound.base.settings import NotificationSettings
from dsh_rebound.protocol.verdict import Diagnosis, RehearsalStatus, Rollback, Verdict

Action = Literal["restart", "stop", "start"]
Asker = Literal["person", "agent"]
Phase = Literal["approve", "rehearse", "drain", "record", "stop", "start", "verify", "resume"]
State = Literal["running", "starting", "unresponsive", "stopped", "failed"]
Cause = Literal["error", "limit", "loop", "restart", "stop"]
WorkKind = Literal["job", "terminal", "subagent", "compaction"]
Reason = Literal[
    "transient",
    "output_limit",
    "loop",
    "interrupted",
    "asked",
    "user_stop",
    "policy_block",
    "permanent",
    "cap",
    "paused",
    "window",
    "storm",
    "maybe_deleted",
    "superseded",
    "needs_bridge",
    "undeliverable",
    "variables",
    "long_wait",
]
NoteCode = Literal[
    "not_resumed",
    "not_rehearsed",
    "plugin_warning",
    "plugins_lost",
    "output",
    "variables",
    "safe_mode",
    "other",
]


class Problem(msgspec.Struct):
    code: Code
    message: str

    @classmethod
    def of(cls, error: ReboundError) -> "Problem":
        return cls(error.code, error.message[:8000])

    def error(self) -> ReboundError:
        return ReboundError(self.code, self.message)


class Note(msgspec.Struct):
    code: NoteCode
    message: str


class Step(msgspec.Struct):
    phase: Phase
    at: float


class Conversation(msgspec.Struct):
    id: str
    title: str


class Work(msgspec.Struct, frozen=True):
    """Something that runs in DSH beside a turn, and that a stop ends."""

    kind: WorkKind
    id: str
    label: str
    """For a job, its command."""
    session: str


class Held(msgspec.Struct):
    """A conversation that waits for a one-click resume."""

    id: str
    title: str
    reason: Reason
    detail: str
    messages: int


class Scheduled(msgspec.Struct):
    """A conversation that will be continued when its time has come."""

    id: str
    title: str
    cause: Cause
    since: float
    at: float
    detail: str


class Pause(msgspec.Struct):
    session: str
    """Empty for all sessions."""
    title: str
    until: float | None

    def lasts(self, now: float) -> bool:
        return self.until is None or self.until > now


class Decision(msgspec.Struct):
    at: float
    session: str
    title: str
    cause: Cause
    continued: bool
    reason: Reason
    detail: str = ""
    outcome: Literal["continued", "not_continued", "interrupted", "not_interrupted"] = "continued"
    """What became of the turn. It follows from the rest, so stored rows get it too."""

    def __post_init__(self) -> None:
        if self.cause == "loop" and self.reason in ("loop", "cap"):
            self.outcome = "interrupted"
        elif self.cause == "loop" and self.reason in ("paused", "user_stop", "superseded"):
            self.outcome = "not_interrupted"
        else:
            self.outcome = "continued" if self.continued else "not_continued"


class Pending(msgspec.Struct, kw_only=True):
    """An agent's request that waits for approval."""

    id: str
    action: Action
    reason: str = ""
    continue_prompt: str = ""
    session: str = ""
    title: str = ""
    turn: int = 0
    wait_ms: int | None = None
    force: bool = False
    expires: float = 0


class Progress(msgspec.Struct):
    id: str
    action: Action
    by: Asker
    steps: list[Step]
    deadline: float | None
    waiting: list[Conversation]
    ending: list[Work]


class Outcome(msgspec.Struct, kw_only=True):
    id: str
    action: Literal["restart", "stop", "start", "crash"]
    by: Asker | None = None
    reason: str = ""
    ok: bool
    error: Problem | None = None
    began: float
    seconds: float = 0
    steps: list[Step] = []
    mechanism: str | None = None
    boot_id: str | None = None
    pid: int | None = None
    resumed: list[str] = []
    held: list[str] = []
    ended: list[Work] = []
    notes: list[Note] = []
    exit_code: int | None = None


class InstanceView(msgspec.Struct, kw_only=True):
    id: str
    url: str
    urls: list[str]
    state: State
    boot_id: str | None
    pid: int | None
    home: str | None
    mechanism: str | None
    evidence: str
    """Why that mechanism, or why there is none."""
    desktop: bool
    bridge: bool
    conflicts: list[str]
    revision: str | None
    login: bool
    problem: Problem | None
    job: Progress | None
    pending: Pending | None
    running: list[Conversation]
    jobs: list[str]
    """Background jobs that a restart would end."""
    terminals: list[str]
    work: list[Work]
    """Those, and the subagents and compactions that it would wait for."""
    held: list[Held]
    scheduled: list[Scheduled] = []
    missing_variables: list[str] = []
    """Those that DSH once had, and now runs or would be started without."""
    pauses: list[Pause]
    decision: Decision | None
    last: Outcome | None
    rehearsal: RehearsalStatus | None
    safe_mode: list[str]


class Overview(msgspec.Struct):
    version: str
    instances: list[InstanceView]
    language: Literal["auto", "en", "zh-CN"]
    always_reload: bool
    notifications: NotificationSettings
    settings_problem: Problem | None


class HistoryPage(msgspec.Struct):
    entries: list[Outcome]
    """Newest first."""
    more: bool
    decisions: list[Decision]


class LogPage(msgspec.Struct):
    source: str
    text: str
    cursor: int
    """Ask with this to get what follows."""
    more: bool


class Report(msgspec.Struct):
    diagnosis: Diagnosis | None
    verdict: Verdict | None
    rollback: Rollback | None
    text: str
    """All of it as text to pass on, with secrets removed."""


class SettingsView(msgspec.Struct):
    path: str
    values: dict[str, Any]
    defaults: dict[str, Any]
    schemas: dict[str, dict[str, Any]]
    policies: dict[str, dict[str, float]]
    texts: dict[str, str]
    """Our own wording, which an empty text stands for."""
    problem: Problem | None


class Login(msgspec.Struct):
    name: str
    value: str


class Done(msgspec.Struct):
    message: str = ""
    sessions: list[str] = []
