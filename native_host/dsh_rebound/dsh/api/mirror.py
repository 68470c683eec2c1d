"""A live mirror of DSH's loaded root sessions, so that a restart has nothing to ask for."""

import asyncio
import time
from collections.abc import Callable
from contextlib import aclosing, suppress
from typing import Protocol

from dsh_rebound.dsh.api import events, updates
from dsh_rebound.dsh.api.adapter import PATIENCE_SECONDS, Feed
from dsh_rebound.dsh.api.events import (
    Event,
    Splice,
)
from dsh_rebound.dsh.api.session import Session
from dsh_rebound.dsh.api.subagents import Subagents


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
        self._subagents = Subagents()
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
            for subagent in update.subagents:
                self._subagents.note(subagent)
            self._listed = True
        elif isinstance(update, updates.Subagent):
            self._subagents.note(update)
            self._on_subagent(update.session, observer)
        elif isinstance(update, updates.QuestionClosed):
            for name in self._subagents.close_question(update.question):
                self._on_subagent(name, observer)
            for asking in self.sessions.values():
                if update.question in asking.questions:
                    asking.questions.remove(update.question)
                    asking.active_at = time.time()
                    observer.on_change(asking, None)
        elif update.session in self._subagents:
            match update:
                case updates.StatusChanged():
                    self._subagents.set_running(update.session, update.running)
                case updates.Removed():
                    self._subagents.set_running(update.session, False)
                case updates.QuestionAsked():
                    self._subagents.ask(update.session, update.question)
            self._unread.pop(update.session, None)
            self._on_subagent(update.session, observer)
        else:
            # A question can be announced before the list of sessions has come.
            early = isinstance(update, updates.QuestionAsked | updates.GoalChanged)
            if isinstance(update, updates.Added) or (early and not self._listed):
                self.follow(update.session)
            if session := self.sessions.get(update.session) or self._unread.get(update.session):
                session.active_at = time.time()
                self._update(session, update, observer)

    def _on_subagent(self, subagent: str, observer: Observer) -> None:
        if root := self.sessions.get(self._subagents.root_of(subagent)):
            self._count_subagents(root)
            observer.on_change(root, None)

    def _count_subagents(self, root: Session) -> None:
        working = self._subagents.working_for(root.id)
        if root.subagents.keys() - working.keys():
            root.subagent_ended_at = time.time()
        root.subagents, root.subagents_ask = working, self._subagents.all_ask(working)

    def _update(self, session: Session, update: updates.AboutSession, observer: Observer) -> None:
        match update:
            case updates.Wrote():
                session.write(update.text, thinking=update.thinking)
                observer.on_text(session)
            case updates.Logged(event=event):
                if isinstance(event, Splice):
                    session.splice(event)
                elif isinstance(event, events.SubagentStarted):
                    self._subagents.note(
                        updates.Subagent(event.subagent, session.id, event.label, None)
                    )
                    self._count_subagents(session)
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
                self._count_subagents(session)
                observer.on_change(session, None)
            case updates.JobsListed():
                session.jobs = update.jobs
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
        self._subagents.forget(session)
        self._unread.pop(session, None)
        if dropped := self.sessions.pop(session, None):
            observer.on_change(dropped, None)
