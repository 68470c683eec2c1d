"""The entries of a session's log that we act on, in our own terms."""

import hashlib
from typing import Any, Literal

import msgspec

from dsh_rebound.base.errors import ReboundError

_LONGEST_TITLE = 200
OUR_PREFIX = "rebound-"
Lane = Literal["next-step", "next-turn"]
Ending = Literal["completed", "interrupted", "stopped", "blocked", "error", "limit", "other"]

_ENDINGS: dict[str, Ending] = {
    "completed": "completed",
    "interrupted": "interrupted",
    "disposed": "interrupted",
    "user": "stopped",
    "blocked": "blocked",
    "error": "error",
    "max-tokens": "limit",
}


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
    def from_person(self) -> bool:
        return self.source == "user" and not self.key.startswith(OUR_PREFIX)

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


def unknown_api(what: str) -> ReboundError:
    return ReboundError(
        "unknown_api",
        f"This DSH's API is not one that dsh-rebound knows ({what}), so conversations can't be "
        "resumed. Restarts still work. Upgrade whichever of the two is older.",
    )


def title_of(projections: dict[str, Any]) -> str:
    return str(projections.get("title") or "")[:_LONGEST_TITLE]


def inbox_of(projections: dict[str, Any]) -> Inbox:
    lanes: tuple[Lane, Lane] = ("next-step", "next-turn")
    inbox = projections.get("inbox") or {}
    return {lane: [Message(lane, raw) for raw in inbox.get(lane, ())] for lane in lanes}


def _text(content: list[dict[str, Any]]) -> str:
    return "".join(part["text"] for part in content if part["type"] == "text")


def _turn_end(seq: int, at: float, data: dict[str, Any]) -> TurnEnd:
    reason = data["reason"]
    kind = reason["reason"]["kind"] if reason["kind"] == "aborted" else reason["kind"]
    error = reason.get("error") or {}
    details = (error.get("code", ""), error.get("status"), error.get("message", ""))
    return TurnEnd(seq, at, data["turn"], _ENDINGS.get(kind, "other"), *details)


def _tool_result(seq: int, at: float, data: dict[str, Any]) -> ToolResult:
    message = data["message"]
    digest = hashlib.sha1(msgspec.json.encode(message["content"])).hexdigest()
    if (data.get("error") or {}).get("code") in ("TOOL_OUTCOME_UNKNOWN", "ABORTED"):
        return ToolResult(seq, at, message["toolCallId"], "unknown", digest)
    failed = message.get("isError")
    return ToolResult(seq, at, message["toolCallId"], "failed" if failed else "succeeded", digest)


def parse(raw: Any) -> Event:
    try:
        seq, at, data = int(raw["seq"]), raw["time"] / 1000, raw["data"]
        match raw["type"]:
            case "session/end-seed":
                return Loaded(seq, at)
            case "session/title":
                return Titled(seq, at, data["title"][:_LONGEST_TITLE])
            case "turn/start":
                return TurnStart(seq, at, data["turn"])
            case "turn/end":
                return _turn_end(seq, at, data)
            case "agent/inbox/spliced":
                lane, removed = data["target"], data.get("removedCount", 0)
                inserted = tuple(Message(lane, message) for message in data["inserted"])
                return Splice(seq, at, lane, data["start"], removed, inserted, "outcome" in data)
            case "user/message":
                return Heard(seq, at, Message("next-turn", data))
            case "assistant/message":
                return Said(seq, at, _text(data["message"]["content"]))
            case "tool/call":
                return ToolCall(seq, at, data["callId"], data["name"], data["arguments"])
            case "tool/result":
                return _tool_result(seq, at, data)
            case "job/registered":
                return JobChange(seq, at, data["jobId"], data.get("label", ""))
            case "job/settled":
                return JobChange(seq, at, data["jobId"], None)
        return Event(seq, at)
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise unknown_api(f"a session event has another shape: {error!r}") from error
