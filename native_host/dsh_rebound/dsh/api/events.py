"""The entries of a session's log that we act on, in our own terms."""

from typing import Any, Literal

import msgspec

OUR_PREFIX = "rebound-"
Lane = Literal["next-step", "next-turn"]
Ending = Literal["completed", "interrupted", "stopped", "blocked", "error", "limit", "other"]
ErrorKind = Literal["transient", "permanent", "unknown"]


class Message(msgspec.Struct, frozen=True):
    """A message for the model, kept exactly as DSH had it so that it can be put back."""

    lane: Lane
    raw: dict[str, Any]

    @property
    def key(self) -> str:
        """Stays the same when the message is sent again."""
        return str(self.raw["source"].get("rpcId") or self.raw["id"])

    @property
    def source(self) -> str:
        return str(self.raw["source"]["kind"])

    @property
    def finished_subagent(self) -> str | None:
        """The subagent whose end this message reports."""
        settled = self.source == "subagent-settled"
        return str(self.raw["source"].get("senderSessionId")) if settled else None

    @property
    def from_person(self) -> bool:
        return self.source == "user" and not self.key.startswith(OUR_PREFIX)

    @property
    def text(self) -> str:
        return " ".join(part["text"] for part in self.raw["content"] if part["type"] == "text")

    @property
    def has_file(self) -> bool:
        return any(part["type"] not in ("text", "image") for part in self.raw["content"])


Inbox = dict[Lane, list[Message]]


class Event(msgspec.Struct, frozen=True):
    """Also stands for every entry that means nothing to us."""

    seq: int
    at: float


class Loaded(Event, frozen=True):
    """A DSH process took the session up from disk."""


class Titled(Event, frozen=True):
    title: str


class TurnStart(Event, frozen=True):
    turn: int


class TurnEnd(Event, frozen=True):
    turn: int
    ending: Ending
    code: str = ""
    status: int | None = None
    message: str = ""
    error_kind: ErrorKind = "unknown"
    """What DSH's code for the error says about trying again."""
    retry_after: float = 0
    """How many seconds the provider asks us to wait."""
    kept_answer: bool = False
    """We ended the turn for a restart, so DSH has saved the answer so far."""


class Splice(Event, frozen=True):
    """A change to the queue. What leaves it is either taken by a turn or discarded."""

    lane: Lane
    start: int
    removed: int
    inserted: tuple[Message, ...]
    discarded: bool


class Heard(Event, frozen=True):
    """A message reached the model."""

    message: Message


class Said(Event, frozen=True):
    text: str


class ToolCall(Event, frozen=True):
    call: str
    name: str
    arguments: str


class ToolResult(Event, frozen=True):
    call: str
    outcome: Literal["succeeded", "failed", "unknown"]
    digest: str


class JobChange(Event, frozen=True):
    job: str
    label: str | None
    """None once the job is over."""
    call: str = ""
    """The tool call that started it."""


class SubagentStarted(Event, frozen=True):
    subagent: str
    label: str


class Compaction(Event, frozen=True):
    running: bool
