"""Keeping turns going between restarts: after errors, the output limit and loops."""

import time
from collections import defaultdict

from dsh_rebound.base.redact import redact
from dsh_rebound.dsh.bridge import Notice
from dsh_rebound.dsh.events import OUR_PREFIX, Event, Heard, TurnEnd, TurnStart
from dsh_rebound.dsh.sessions import Session
from dsh_rebound.keeper.instance import Contact, Instance
from dsh_rebound.protocol.views import Cause, Reason
from dsh_rebound.recovery import cut, policy, words
from dsh_rebound.recovery.cut import Seen
from dsh_rebound.recovery.loops import Loop, Loops, repeats_itself
from dsh_rebound.recovery.policy import Tally
from dsh_rebound.restart import resume
from dsh_rebound.restart.journal import Owed

_LOOK_EVERY_CHARACTERS = 1000
_CAUSES: dict[str, Cause] = {"error": "error", "limit": "limit"}


class Minder:
    """Lives as long as one connection. What must outlast it is in the journal."""

    def __init__(self, instance: Instance) -> None:
        self._instance, self._journal = instance, instance.journal
        self._loops: defaultdict[str, Loops] = defaultdict(Loops)
        self._interrupted: dict[str, int] = {}

    def on_change(self, session: Session, event: Event | None) -> None:
        instance = self._instance
        match event:
            case None:
                self._on_read(session)
            case TurnStart():
                self._supersede(session)
            case Heard() if event.message.from_person:
                self._journal.tallies.pop(session.id, None)
            case TurnEnd():
                self._on_end(session, event)
        if event and session.running:
            repeats = instance.context.settings().recovery.loop_repeats
            loop = self._loops[session.id].feed(event, repeats, job_running=bool(session.jobs))
            self._on_loop(session, loop)
        instance.touch()

    def on_text(self, session: Session) -> None:
        loops = self._loops[session.id]
        if session.written - loops.checked >= _LOOK_EVERY_CHARACTERS:
            loops.checked = session.written
            if repeats_itself(session.answer or session.thinking):
                self._on_loop(session, "stream")

    def _on_read(self, session: Session) -> None:
        contact = self._instance.contact
        if session.id not in self._instance.sessions:
            self._loops.pop(session.id, None)
            self._journal.seen.pop(session.id, None)
        elif session.has_goal and contact:
            session.has_goal = False  # from here on, DSH tells us of each change
            self._instance.context.spawn(self._read_goal(contact, session))

    async def _read_goal(self, contact: Contact, session: Session) -> None:
        if await contact.api.goal_armed(session.id):
            session.arm_goal(True)
            self._instance.touch()

    def _supersede(self, session: Session) -> None:
        """A new turn makes a continuation needless, but not a message that we hold."""
        owed = self._journal.owed.get(session.id)
        if not owed or not (owed.due or owed.held):
            return
        if owed.due:
            resume.decide(self._instance, session.id, owed.cause, "superseded", False)
        if not owed.messages:
            del self._journal.owed[session.id]
        elif owed.due:
            resume.hold(self._instance, session.id, owed, "needs_bridge")

    def _on_end(self, session: Session, end: TurnEnd) -> None:
        instance, journal, now = self._instance, self._journal, time.time()
        if end.ending == "completed":
            journal.tallies.pop(session.id, None)
        ours = self._interrupted.get(session.id) == end.turn
        tally, paused = journal.tallies.get(session.id, Tally()), journal.paused(session.id, now)
        ruling = policy.should_continue(end, tally, instance.context.settings(), now, paused=paused)
        if not ruling or ours:
            return
        detail = redact(f"{end.code} {end.message[:2000]}", instance.context.secrets()).strip()
        if ruling.reason in ("user_stop", "policy_block", "permanent"):
            cause = _CAUSES.get(end.ending, "stop")
            resume.decide(instance, session.id, cause, ruling.reason, False, detail)
            return
        owed = self._owe(session, "error" if end.ending == "error" else "limit")
        owed.due = ruling.due
        if not ruling.due:
            self._hold(session.id, owed, ruling.reason, detail)

    def _owe(self, session: Session, cause: Cause) -> Owed:
        assert cause != "stop"
        seen = Seen.of(session, time.time())
        seen.goal_armed = session.goal_drove_turn
        earlier = self._journal.owed.get(session.id)
        owed = self._journal.owed[session.id] = Owed(seen, cause)
        if earlier and earlier.messages:  # they are found again from where the log stood then
            seen.seq, seen.queue = earlier.seen.seq, earlier.seen.queue
            seen.removed |= earlier.seen.removed
            owed.messages = earlier.messages
        return owed

    async def run(self) -> None:
        """Send each continuation when it is due."""
        instance, journal = self._instance, self._journal
        while contact := instance.contact:
            due = {session: owed.due for session, owed in journal.owed.items() if owed.due}
            session, now = min(due, key=due.__getitem__, default=None), time.time()
            if not session or due[session] > now:
                await instance.changed.wait(due[session] - now if session else None)
                continue
            owed, limits = journal.owed[session], policy.limits(instance.context.settings())
            owed.due, tally = None, journal.tallies.get(session, Tally())
            refusal = policy.held_back(tally, limits, paused=journal.paused(session, now))
            if now - due[session] > limits.window_seconds:
                refusal = "window"
            if refusal:
                self._hold(session, owed, refusal)
            else:
                self._count(session)
                await resume.settle(instance, contact, [session])

    def _hold(self, session: str, owed: Owed, reason: Reason, detail: str = "") -> None:
        """Saved at once: no later keeper could tell from DSH's log that it was on offer."""
        resume.hold(self._instance, session, owed, reason, detail)
        self._instance.try_save()

    def _count(self, session: str) -> None:
        """Saved before it is spent, so that no crash lets a continuation go uncounted."""
        tallies = self._journal.tallies
        tallies[session] = tallies.get(session, Tally()).after_one_more(time.time())
        self._instance.try_save()

    def _on_loop(self, session: Session, loop: Loop | None) -> None:
        instance = self._instance
        if not loop or not instance.contact or self._interrupted.get(session.id) == session.turn:
            return
        self._loops[session.id].reset()
        if not instance.context.settings().recovery.loop_guard:
            return
        if self._journal.paused(session.id, time.time()):
            resume.decide(instance, session.id, "loop", "paused", False, loop)
            return
        self._interrupted[session.id] = session.turn
        instance.context.spawn(self._break_loop(instance.contact, session, session.turn, loop))

    async def _break_loop(self, contact: Contact, session: Session, turn: int, loop: Loop) -> None:
        instance, context = self._instance, self._instance.context
        tally = self._journal.tallies.get(session.id, Tally())
        capped = policy.held_back(tally, policy.limits(context.settings()), paused=False)
        key, text = (
            f"{OUR_PREFIX}{turn}",
            words.fixed_text(context.words, context.settings().texts, "loop"),
        )
        if not capped:
            self._count(session.id)
        if contact.bridge:
            calls = cut.last_calls((await contact.api.tail(session.id)).events)
            text = "\n\n".join([text, *words.details(context.words, calls)])
            notice = None if capped else Notice(key, context.words.summaries["loop"], text)
            interrupted = await contact.bridge.interrupt(session.id, turn, notice)
        elif interrupted := session.running and session.turn == turn:
            await contact.api.cancel(session.id)
            await instance.changed.until(lambda: not session.running or session.turn != turn)
            if not capped:
                await contact.api.say(session.id, key, text)
        if not interrupted:
            reason: Reason = "user_stop" if session.turn == turn else "superseded"
            resume.decide(instance, session.id, "loop", reason, False, loop)
        elif capped:
            self._hold(session.id, self._owe(session, "loop"), capped, loop)
        else:
            resume.decide(instance, session.id, "loop", "loop", True, loop)
