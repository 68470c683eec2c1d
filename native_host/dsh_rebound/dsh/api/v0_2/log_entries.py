"""Reading the entries of a session's log."""

import hashlib
from typing import Any

import msgspec

from dsh_rebound.dsh.api.errors import known_shape
from dsh_rebound.dsh.api.events import (
    Compaction,
    Ending,
    ErrorKind,
    Event,
    Heard,
    Inbox,
    JobChange,
    Lane,
    Loaded,
    Message,
    Said,
    Splice,
    SubagentStarted,
    Titled,
    ToolCall,
    ToolResult,
    TurnEnd,
    TurnStart,
)

_LONGEST_TITLE = 200
_ENDED_FOR_RESTART = "dsh-rebound: restart"
"""The reason that the bridge gives."""
_ENDINGS: dict[str, Ending] = {
    "completed": "completed",
    "interrupted": "interrupted",
    "disposed": "interrupted",
    "user": "stopped",
    "blocked": "blocked",
    "error": "error",
    "max-tokens": "limit",
}

_TRANSIENT_CODES = (
    "TRANSPORT",
    "TIMEOUT",
    "RATE_LIMIT",
    "SERVER",
    "STREAM_CLOSED",
    "EMPTY_RESPONSE",
)
_PERMANENT_CODES = (
    "AUTH",
    "INVALID_CREDENTIAL",
    "MISSING_CREDENTIAL",
    "QUOTA",
    "ACCOUNT_QUOTA",
    "CONTEXT_WINDOW_EXCEEDED",
    "NO_ADAPTER",
    "UNKNOWN_MODEL",
)


def title_of(projections: dict[str, Any]) -> str:
    return str(projections.get("title") or "")[:_LONGEST_TITLE]


def inbox_of(projections: dict[str, Any]) -> Inbox:
    lanes: tuple[Lane, Lane] = ("next-step", "next-turn")
    inbox = projections.get("inbox") or {}
    return {lane: [Message(lane, raw) for raw in inbox.get(lane, ())] for lane in lanes}


def _text(content: list[dict[str, Any]]) -> str:
    return "".join(part["text"] for part in content if part["type"] == "text")


def _error_kind(code: str) -> ErrorKind:
    if code in _PERMANENT_CODES:
        return "permanent"
    return "transient" if code in _TRANSIENT_CODES else "unknown"


def _turn_end(seq: int, at: float, data: dict[str, Any]) -> TurnEnd:
    reason = data["reason"]
    kind = reason["reason"]["kind"] if reason["kind"] == "aborted" else reason["kind"]
    if kind == "hook" and reason["reason"].get("reason") == _ENDED_FOR_RESTART:
        return TurnEnd(seq, at, data["turn"], "interrupted", kept_answer=True)
    error = reason.get("error") or {}
    code = error.get("code", "")
    details = (code, error.get("status"), error.get("message", ""), _error_kind(code))
    retry_after = (error.get("providerRetryAfterMs") or 0) / 1000
    return TurnEnd(seq, at, data["turn"], _ENDINGS.get(kind, "other"), *details, retry_after)


def _tool_result(seq: int, at: float, data: dict[str, Any]) -> ToolResult:
    message = data["message"]
    digest = hashlib.sha1(msgspec.json.encode(message["content"])).hexdigest()
    if (data.get("error") or {}).get("code") in ("TOOL_OUTCOME_UNKNOWN", "ABORTED"):
        return ToolResult(seq, at, message["toolCallId"], "unknown", digest)
    failed = message.get("isError")
    return ToolResult(seq, at, message["toolCallId"], "failed" if failed else "succeeded", digest)


def parse(raw: Any) -> Event:
    with known_shape("a session event"):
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
                call = data.get("toolCall", {}).get("rootCallId", "")
                return JobChange(seq, at, data["jobId"], data.get("label", ""), call)
            case "job/settled":
                return JobChange(seq, at, data["jobId"], None)
            case "subagent/catalog":
                return SubagentStarted(seq, at, data["childId"], data.get("label") or "")
            case "compaction/start" | "compaction/end":
                return Compaction(seq, at, raw["type"] == "compaction/start")
        return Event(seq, at)
