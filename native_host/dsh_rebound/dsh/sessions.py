"""A live mirror of DSH's loaded root sessions, so that a restart has nothing to ask for."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec

from dsh_rebound.dsh import events
from dsh_rebound.dsh.events import (
    Event,
    Inbox,
    JobChange,
    Message,
    Said,
    Splice,
    Titled,
    ToolCall,
    ToolResult,
    TurnEnd,
    TurnStart,
)
from dsh_rebound.dsh.stream import PATIENCE_SECONDS, Streams

KEPT_CHARACTERS = 32_000
_WAITS_FOR_PERSON = ("approval/request", "user-questions/request")


class Session(msgspec.Struct):
    id: str
    title: str = ""
    seq: int = -1
    turn: int = 0
    running: bool = False
    stopped: bool = False
    """The user ended the last turn."""
    has_goal: bool = False
    goal_armed: bool = False
    goal_drove_turn: bool = False
    """An error disarms the goal before the turn ends."""
    inbox: Inbox = msgspec.field(default_factory=lambda: events.inbox_of({}))
    taken: list[Message] = []
    """Out of the queue, but perhaps not yet on DSH's disk."""
    taken_at: int = -1
    removed: set[str] = set()
    """Keys of the messages that the user took out of the queue."""
    asked: bool = False
    """The model has been asked since DSH loaded the session."""
    answer: str = ""
    """The end of the answer being written."""
    thinking: str = ""
    written: int = 0
    active_at: float = msgspec.field(default_factory=time.time)
    calls: set[str] = set()
    jobs: dict[str, str] = {}
    questions: set[str] = set()

    def apply(self, event: Event) -> None:
        self.seq = event.seq
        match event:
            case Titled():
                self.title = event.title
            case TurnStart():
                self.turn, self.running, self.stopped = event.turn, True, False
                self.goal_drove_turn = self.goal_armed
            case TurnEnd():
                self.turn, self.running, self.stopped = event.turn, False, event.ending == "stopped"
                self.calls.clear()
                self._settle()
            case Said():
                self._settle()
            case ToolCall():
                self.calls.add(event.call)
            case ToolResult():
                self.calls.discard(event.call)
            case JobChange(label=str(label)):
                self.jobs[event.job] = label
            case JobChange():
                self.jobs.pop(event.job, None)
            case events.Loaded():
                self.jobs.clear()

    def splice(self, event: Splice) -> None:
        lane, span = self.inbox[event.lane], slice(event.start, event.start + event.removed)
        if event.removed and not event.discarded:
            self.taken_at = self.taken_at if self.taken else event.seq
            self.taken += lane[span]
        if event.discarded:
            self.removed.update(message.key for message in lane[span])
        self.removed.difference_update(message.key for message in event.inserted)
        lane[span] = event.inserted

    def arm_goal(self, armed: bool) -> None:
        self.goal_armed = armed
        self.goal_drove_turn |= armed

    @property
    def queue(self) -> list[Message]:
        return [*self.taken, *self.inbox["next-step"], *self.inbox["next-turn"]]

    def write(self, text: str, *, thinking: bool) -> None:
        self.taken = []  # DSH saves a turn's messages before it asks the model
        self.written += len(text)
        if thinking:
            self.thinking = (self.thinking + text)[-KEPT_CHARACTERS:]
        else:
            self.answer = (self.answer + text)[-KEPT_CHARACTERS:]

    def _settle(self) -> None:
        self.taken, self.answer, self.thinking = [], "", ""


Observer = Callable[[Session, Event | None], None]
"""Called after each change: with the event, or with None when the session was read or marked."""


class Mirror:
    def __init__(
        self, streams: Streams, on_change: Observer, on_text: Callable[[Session], None]
    ) -> None:
        self.sessions: dict[str, Session] = {}
        self._streams, self._on_change, self._on_text = streams, on_change, on_text
        self._follows: dict[str, str] = {}
        self._unread: dict[str, Session] = {}
        self._listed = False
        self._complete = asyncio.Event()
        self._control = streams.open("session/control", self._baseline)

    async def run(self) -> None:
        try:
            await self._streams.run(self._emitted)
        finally:
            self._complete.set()

    async def complete(self) -> None:
        """Wait until every session known to be loaded has been read, or DSH seems frozen."""
        with suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE_SECONDS):
                await self._complete.wait()

    def follow(self, session: str) -> None:
        """Only for loaded sessions: following a cold one would load it."""
        if session not in self._follows:
            self._unread[session] = Session(session)
            self._complete.clear()
            request = {
                "address": {"kind": "session", "sessionId": session},
                "assistantStream": True,
                "maxMessages": 20,
            }
            reader = partial(self._followed, self._unread[session])
            self._follows[session] = self._streams.open("session/follow", reader, request=request)

    def _baseline(self, item: Any) -> None:
        if item is None:
            raise events.unknown_api("it does not list its loaded sessions")
        self._streams.cancel(self._control)
        for session, block in item["value"]["projections"].items():
            if not block["values"].get("subagent"):
                self.follow(session)
        self._listed = True
        self._check()

    def _check(self) -> None:
        if self._listed and not self._unread:
            self._complete.set()

    def _emitted(self, item: Any) -> None:
        match item:
            case {"event": "api-session/added", "args": [summary]}:
                if summary.get("agentAvailable") and summary.get("origin") != "subagent":
                    self.follow(summary["sessionId"])
            case {"event": "api-session/removed", "args": [session]}:
                self._drop(session)
            case {"event": "goal/activation-changed", "args": [change]}:
                if found := self._known(change["sessionId"]):
                    found.arm_goal(change.get("goal", {}).get("activation") == "armed")
                    self._on_change(found, None)
            # Listen only. Any answer to these, even "next", would be given in the user's name.
            case {"type": "waterfall", "event": name} if name in _WAITS_FOR_PERSON:
                if found := self._known(item["agentId"]):
                    found.questions.add(item["eventId"])
                    self._on_change(found, None)
            case {"type": "cancel", "eventId": question}:
                for found in self.sessions.values():
                    if question in found.questions:
                        found.questions.remove(question)
                        found.active_at = time.time()
                        self._on_change(found, None)

    def _known(self, session: str) -> Session | None:
        # A question can be announced before we have begun to follow its session.
        if not self._listed:
            self.follow(session)
        return self.sessions.get(session) or self._unread.get(session)

    def _drop(self, session: str) -> None:
        self._streams.cancel(self._follows.pop(session, ""))
        self._unread.pop(session, None)
        if gone := self.sessions.pop(session, None):
            self._on_change(gone, None)
        self._check()

    def _followed(self, session: Session, item: Any) -> None:
        session.active_at = time.time()
        # Nearly every item is a chunk, and `match` is slow on mappings.
        if chunk := item and item.get("frame", {}).get("chunk"):
            if chunk["type"] in ("text-delta", "reasoning-delta"):
                session.write(chunk["text"], thinking=chunk["type"] != "text-delta")
                self._on_text(session)
            return
        match item:
            case {"type": "assistant-stream", "frame": {"type": "start"}}:
                session.answer = session.thinking = ""
                if not session.asked:
                    session.asked = True
                    self._on_change(session, None)
            case {"type": "event", "event": raw}:
                event = events.parse(raw)
                if isinstance(event, Splice):
                    session.splice(event)
                session.apply(event)
                if type(event) is not Event:
                    self._on_change(session, event)
            case {"type": "snapshot"}:
                self._read(session, item)
            case None if session.id in self._unread:
                self._drop(session.id)

    def _read(self, session: Session, snapshot: Any) -> None:
        if snapshot["header"].get("origin") == "subagent":
            self._drop(session.id)
            return
        values = snapshot["projections"]["values"]
        recent = [events.parse(record["event"]) for record in snapshot["records"]]
        # A page of a long turn holds neither of its ends.
        session.turn = max((turn["turn"] for turn in values.get("turnOutline", ())), default=0)
        session.running = snapshot["hasMore"]
        for event in recent:
            session.apply(event)
        session.seq, session.title = snapshot["cursor"], events.title_of(values)
        session.inbox, session.has_goal = events.inbox_of(values), bool(values.get("goal"))
        attempt = snapshot.get("assistantStream", {}).get("activeAttempt", {})
        session.asked = bool(attempt)
        for record in attempt.get("stream", ()):
            if record["type"] == "text-chunks":
                session.write("".join(record["texts"]), thinking=False)
        self.sessions[session.id] = self._unread.pop(session.id)
        self._on_change(session, None)
        self._check()
