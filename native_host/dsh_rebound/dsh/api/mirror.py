"""A live mirror of DSH's loaded root sessions, so that a restart has nothing to ask for."""

import asyncio
import time
from collections.abc import Callable
from contextlib import aclosing, suppress
from typing import Protocol

import msgspec

from dsh_rebound.dsh.api import events, updates
from dsh_rebound.dsh.api.adapter import PATIENCE_SECONDS, Feed
from dsh_rebound.dsh.api.events import (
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

KEPT_CHARACTERS = 32_000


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
    inbox: Inbox = msgspec.field(default_factory=lambda: {"next-step": [], "next-turn": []})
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
    active_at: float = 0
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

    def restore(self, snapshot: updates.Snapshot) -> None:
        # The recent events of a long turn hold neither its start nor an end.
        self.turn, self.running = snapshot.turn, snapshot.truncated
        for event in snapshot.recent:
            self.apply(event)
        self.seq, self.title = snapshot.seq, snapshot.title
        self.inbox, self.has_goal = snapshot.inbox, snapshot.has_goal
        self.asked, self.answer = snapshot.answer is not None, ""
        if snapshot.answer:
            self.write(snapshot.answer, thinking=False)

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


class Observer(Protocol):
    def on_change(self, session: Session, event: Event | None) -> None:
        """With no event, the session was read or dropped, or its goal or questions changed."""

    def on_text(self, session: Session) -> None:
        """The model has written some more."""


class Mirror:
    def __init__(self, feed: Feed) -> None:
        self.sessions: dict[str, Session] = {}
        self._feed = feed
        self._unread: dict[str, Session] = {}
        """Sessions that we follow, and whose snapshot has not come yet."""
        self._listed = False
        self._complete = asyncio.Event()

    async def run(self, observer: Observer, on_fault: Callable[[Exception], object]) -> None:
        """Until DSH hangs up. A fault of ours costs one update, not the connection."""
        try:
            async with aclosing(self._feed.updates()) as stream:
                async for update in stream:
                    try:
                        self._take(update, observer)
                    except Exception as fault:
                        on_fault(fault)
                    if self._listed and not self._unread:
                        self._complete.set()
        finally:
            self._complete.set()

    async def complete(self) -> bool:
        """Wait until every loaded session has been read. False if DSH takes too long."""
        with suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE_SECONDS):
                await self._complete.wait()
        return self._complete.is_set()

    def follow(self, session: str) -> None:
        """Only for loaded sessions: following another would load it."""
        if session not in self.sessions and session not in self._unread:
            self._unread[session] = Session(session)
            self._complete.clear()
            self._feed.follow(session)

    def forget_silence(self) -> None:
        """After a stall of DSH, which says nothing about how active its turns are."""
        for session in self.sessions.values():
            session.active_at = time.time()

    def _take(self, update: updates.Update, observer: Observer) -> None:
        if isinstance(update, updates.Listed):
            for loaded in update.sessions:
                self.follow(loaded)
            self._listed = True
        elif isinstance(update, updates.QuestionClosed):
            for asking in self.sessions.values():
                if update.question in asking.questions:
                    asking.questions.remove(update.question)
                    asking.active_at = time.time()
                    observer.on_change(asking, None)
        else:
            # A question can be announced before the list of sessions has come.
            early = isinstance(update, updates.QuestionAsked | updates.GoalChanged)
            if isinstance(update, updates.Added) or (early and not self._listed):
                self.follow(update.session)
            if session := self.sessions.get(update.session) or self._unread.get(update.session):
                session.active_at = time.time()
                self._update(session, update, observer)

    def _update(self, session: Session, update: updates.AboutSession, observer: Observer) -> None:
        match update:
            case updates.Wrote():
                session.write(update.text, thinking=update.thinking)
                observer.on_text(session)
            case updates.Logged(event=event):
                if isinstance(event, Splice):
                    session.splice(event)
                session.apply(event)
                if type(event) is not Event:
                    observer.on_change(session, event)
            case updates.AnswerBegan():
                session.answer = session.thinking = ""
                if not session.asked:
                    session.asked = True
                    observer.on_change(session, None)
            case updates.Snapshot():
                self._unread.pop(session.id, None)
                session.restore(update)
                self.sessions[session.id] = session
                observer.on_change(session, None)
            case updates.GoalChanged():
                session.arm_goal(update.armed)
                observer.on_change(session, None)
            case updates.QuestionAsked():
                session.questions.add(update.question)
                observer.on_change(session, None)
            case updates.Removed():
                self._drop(session.id, observer)
            case updates.Unfollowed() if session.id in self._unread:
                self._drop(session.id, observer)

    def _drop(self, session: str, observer: Observer) -> None:
        self._feed.unfollow(session)
        self._unread.pop(session, None)
        if dropped := self.sessions.pop(session, None):
            observer.on_change(dropped, None)
