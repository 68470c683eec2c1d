"""Keeping turns going between restarts: after errors, the output limit and loops."""

import time
from collections import defaultdict
from functools import partial
from typing import Literal

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.dsh.api.bridge import Notice
from dsh_rebound.dsh.api.errors import NoAnswer
from dsh_rebound.dsh.api.events import OUR_PREFIX, Event, Heard, TurnEnd, TurnStart
from dsh_rebound.dsh.api.retry import patiently
from dsh_rebound.dsh.api.session import Session
from dsh_rebound.instance.connection import DshConnection
from dsh_rebound.instance.conversations import PendingResume
from dsh_rebound.instance.instance import Instance
from dsh_rebound.protocol.views import Cause, Reason
from dsh_rebound.recovery import interruption, policy, words
from dsh_rebound.recovery.interruption import SessionSnapshot
from dsh_rebound.recovery.loops import Loop, Loops, repeats_itself
from dsh_rebound.recovery.policy import Tally
from dsh_rebound.resume import delivery, variables
from dsh_rebound.resume.decisions import decide, hold, schedule

_LOOK_EVERY_CHARACTERS = 1000
_CAUSES: dict[str, Cause] = {"error": "error", "limit": "limit"}


def _duration(seconds: float) -> str:
    return f"{seconds / 3600:.1f} h" if seconds >= 3600 else f"{seconds:.0f} s"


class AutoContinuer:
    """Observes the mirror for as long as one connection lasts. The journal holds the rest."""

    def __init__(self, instance: Instance, connection: DshConnection) -> None:
        self._instance, self._connection = instance, connection
        self._conversations = instance.conversations
        self._loops: defaultdict[str, Loops] = defaultdict(Loops)
        self._interrupted: dict[str, int] = {}
        """The turn of each session that the loop guard has last interrupted."""
        self._left_looping: set[str] = set()
        """The sessions whose loop under a pause is in the history already."""

    def on_change(self, session: Session, event: Event | None) -> None:
        instance = self._instance
        instance.notify_and_save()
        match event:
            case None:
                self._on_read(session)
            case TurnStart():
                self._supersede(session)
            case Heard() if event.message.from_person:
                self._conversations.tallies.pop(session.id, None)
                self._left_looping.discard(session.id)
            case TurnEnd():
                self._on_end(session, event)
        if event and session.running:
            repeats = instance.context.settings().recovery.loop_repeats
            loop = self._loops[session.id].feed(event, repeats, job_running=bool(session.jobs))
            self._on_loop(session, loop)

    def on_text(self, session: Session) -> None:
        loops = self._loops[session.id]
        if session.written - loops.checked >= _LOOK_EVERY_CHARACTERS:
            loops.checked = session.written
            if repeats_itself(session.answer or session.thinking):
                self._on_loop(session, "stream")

    def _on_read(self, session: Session) -> None:
        if session.id not in self._instance.sessions:
            self._loops.pop(session.id, None)
            self._conversations.snapshots.pop(session.id, None)
            return
        resume = self._conversations.resumes.get(session.id)
        if resume and resume.due and session.turn > resume.snapshot.turn:
            self._supersede(session)  # by a turn that began while we were not connected
        if session.running and session.id not in self._loops:  # it ran before we connected
            last = self._instance.history.last_decision_about(session.id)
            if last and (last.cause, last.reason) == ("loop", "paused"):
                self._left_looping.add(session.id)
        if session.has_goal:
            session.has_goal = False  # from here on, DSH tells us of each change
            self._instance.spawn(self._read_goal(session))

    async def _read_goal(self, session: Session) -> None:
        if await patiently(partial(self._connection.api.goal_armed, session.id)):
            session.arm_goal(True)
            self._instance.notify_and_save()

    def _supersede(self, session: Session) -> None:
        """A new turn makes a continuation needless, but not a message that we hold."""
        resume = self._conversations.resumes.get(session.id)
        if not resume or not (resume.due or resume.held):
            return
        if resume.held == "undeliverable":  # we don't know yet what it has lost
            return
        if resume.due:
            decide(self._instance, session.id, resume.cause, "superseded", False)
        if not resume.messages:
            del self._conversations.resumes[session.id]
        elif resume.due:
            hold(self._instance, session.id, resume, "needs_bridge")

    def _on_end(self, session: Session, end: TurnEnd) -> None:
        instance, now = self._instance, time.time()
        if end.ending == "completed":
            self._conversations.tallies.pop(session.id, None)
        tally, paused = self._tally(session.id), self._conversations.paused(session.id, now)
        ruling = policy.should_continue(end, tally, instance.context.settings(), now, paused=paused)
        pending = self._conversations.resumes.get(session.id)
        if not ruling or end.turn in (
            self._interrupted.get(session.id),
            pending and pending.cancelled_turn,
        ):
            return
        detail = f"{end.code} {end.message}".strip()
        if ruling.reason in ("user_stop", "policy_block", "permanent"):
            cause = _CAUSES.get(end.ending, "stop")
            decide(instance, session.id, cause, ruling.reason, False, detail)
            return
        resume = self._pend(session, "error" if end.ending == "error" else "limit")
        if end.retry_after:
            detail = f"The provider asks for a wait of {_duration(end.retry_after)}. {detail}"
        if ruling.due:
            schedule(instance, resume, ruling.due, detail)
        else:
            self._hold(session.id, resume, ruling.reason, detail)

    def _pend(self, session: Session, cause: Literal["error", "limit", "loop"]) -> PendingResume:
        snapshot, resumes = SessionSnapshot.of(session, time.time()), self._conversations.resumes
        snapshot.goal_armed = session.goal_drove_turn
        earlier = resumes.get(session.id)
        resume = resumes[session.id] = PendingResume(snapshot, cause)
        if earlier and earlier.messages:  # they are found again from where the log stood then
            snapshot.seq, snapshot.queue = earlier.snapshot.seq, earlier.snapshot.queue
            snapshot.removed |= earlier.snapshot.removed
            resume.messages = earlier.messages
        return resume

    async def run(self) -> None:
        """Send each continuation when it is due."""
        instance, conversations = self._instance, self._conversations
        while True:
            due = {session: each.due for session, each in conversations.resumes.items() if each.due}
            session, now = min(due, key=due.__getitem__, default=None), time.time()
            if not session or due[session] > now:
                await instance.changed.wait(due[session] - now if session else None)
                continue
            resume, limits = (
                conversations.resumes[session],
                policy.limits(instance.context.settings()),
            )
            resume.due, paused = None, conversations.paused(session, now)
            refusal = policy.held_back(self._tally(session), limits, paused=paused)
            if now - due[session] > limits.window_seconds:
                refusal = "window"
            if variables.wanted_by(instance, resume):
                refusal = "variables"
            if refusal:
                self._hold(session, resume, refusal)
            else:
                self._count(session)
                await delivery.deliver(instance, self._connection, [session])

    def _tally(self, session: str) -> Tally:
        return self._conversations.tallies.get(session, Tally())

    def _hold(self, session: str, resume: PendingResume, reason: Reason, detail: str = "") -> None:
        """Saved at once: no later keeper could tell from DSH's log that it was held."""
        hold(self._instance, session, resume, reason, detail)
        self._instance.try_save()

    def _count(self, session: str) -> None:
        """Saved before it is sent, so that no crash lets a continuation go uncounted."""
        self._conversations.tallies[session] = self._tally(session).after_one_more(time.time())
        self._instance.try_save()

    def _on_loop(self, session: Session, loop: Loop | None) -> None:
        instance = self._instance
        if not loop or self._interrupted.get(session.id) == session.turn:
            return
        self._loops[session.id].reset()
        if not instance.context.settings().recovery.loop_guard:
            return
        if self._conversations.paused(session.id, time.time()):
            if session.id not in self._left_looping:
                self._left_looping.add(session.id)
                decide(instance, session.id, "loop", "paused", False, loop)
            return
        self._left_looping.discard(session.id)
        self._interrupted[session.id] = session.turn
        instance.spawn(self._break_loop(session, session.turn, loop))

    async def _break_loop(self, session: Session, turn: int, loop: Loop) -> None:
        instance = self._instance
        limits = policy.limits(instance.context.settings())
        capped = policy.held_back(self._tally(session.id), limits, paused=False)
        if not capped:
            self._count(session.id)
        try:
            interrupted = await self._interrupt(session, turn, carry_on=not capped)
        except ReboundError as error:
            if isinstance(error, NoAnswer) or not session.running:  # it may be left stopped
                self._hold(session.id, self._pend(session, "loop"), "undeliverable", error.message)
            raise
        if not interrupted:
            reason: Reason = "user_stop" if session.turn == turn else "superseded"
            decide(instance, session.id, "loop", reason, False, loop)
        elif capped:
            self._hold(session.id, self._pend(session, "loop"), capped, loop)
        else:
            decide(instance, session.id, "loop", "loop", True, loop)

    async def _interrupt(self, session: Session, turn: int, *, carry_on: bool) -> bool:
        """False if the turn had ended otherwise."""
        context, api, bridge = self._instance.context, self._connection.api, self._connection.bridge
        key = f"{OUR_PREFIX}{turn}"
        text = words.fixed_text(context.words, context.settings().texts, "loop")
        if bridge:
            tail = await patiently(partial(api.tail, session.id))
            calls = interruption.last_calls(tail.events)
            text = "\n\n".join([text, *words.details(context.words, calls)])
            notice = Notice(key, context.words.summaries["loop"], text) if carry_on else None
            return await bridge.interrupt(session.id, turn, notice)
        if not (session.running and session.turn == turn):
            return False
        await api.cancel(session.id)
        await self._instance.changed.until(lambda: not session.running or session.turn != turn)
        if carry_on:
            await api.say(session.id, key, text)
        return True
