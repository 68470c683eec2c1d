"""Delivering pending resumes: one notice, then the session's queue, then its goal."""

import asyncio
import time
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice, takewhile

from msgspec.structs import replace

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.dsh.api.adapter import Tail
from dsh_rebound.dsh.api.bridge import Notice
from dsh_rebound.dsh.api.errors import DshRefused, NoAnswer, SessionGone
from dsh_rebound.dsh.api.events import Message
from dsh_rebound.dsh.api.retry import patiently
from dsh_rebound.instance.connection import DshConnection
from dsh_rebound.instance.conversations import PendingResume
from dsh_rebound.instance.instance import Instance
from dsh_rebound.protocol.views import Reason
from dsh_rebound.recovery import interruption, policy
from dsh_rebound.recovery.interruption import Interruption, ReadFurther
from dsh_rebound.resume import variables
from dsh_rebound.resume.decisions import decide, hold
from dsh_rebound.resume.notice import Notices

_AT_ONCE = 3
"""DSH loads sessions on one thread. With few at a time, the first ones don't wait for the rest."""
_FIRST_ALONE_SECONDS = 0.2
_SCAN_AFTER_SECONDS = 1
_SCAN_BACK_SECONDS = 86_400
_CONTINUED: dict[str, Reason] = {
    "restart": "interrupted",
    "error": "transient",
    "limit": "output_limit",
    "loop": "loop",
}


async def after_connecting(instance: Instance, connection: DshConnection) -> None:
    # A killed keeper may have ended the turns of this very boot, for a stop that is still to come.
    await instance.changed.until(lambda: not (j := instance.state.job) or j.phase != "stop")
    resumes, job = instance.conversations.resumes, instance.state.job
    # The scan skips the sessions whose last turn we saw for ourselves.
    known = [s for s, each in resumes.items() if each.snapshot.running or each.snapshot.stopped]
    watched = job and job.could_resume
    try:
        await deliver(instance, connection, list(resumes))
        done = not watched and await _scan(instance, connection, known)
    finally:
        connection.settled.set()
        instance.notify()
    while not done:
        await asyncio.sleep(_SCAN_AFTER_SECONDS)
        done = await _scan(instance, connection, known)


async def after_failed_stop(instance: Instance) -> None:
    resumes = instance.conversations.resumes
    if connection := instance.connection:
        await deliver(
            instance, connection, [s for s, each in resumes.items() if not each.restarted]
        )


async def _scan(instance: Instance, connection: DshConnection, known: list[str]) -> bool:
    """Resume the turns that were cut while no keeper was connected. False if DSH fell silent."""
    conversations, boot_at, api = instance.conversations, instance.state.boot_at, connection.api
    count = policy.limits(instance.context.settings()).scan_sessions
    if conversations.scanned_to >= boot_at or not count:
        return True
    since, found = max(conversations.scanned_to, time.time() - _SCAN_BACK_SECONDS), []
    with suppress(NoAnswer):
        for session in await api.recent_sessions(count):
            if session in known or session in conversations.resumes:
                continue
            with suppress(DshRefused):
                tail = await api.tail(session)
                if snapshot := interruption.unwatched(tail.events, since):
                    snapshot.title = tail.title
                    conversations.resumes[session] = PendingResume(snapshot)
                    found.append(session)
        conversations.scanned_to = boot_at
    await deliver(instance, connection, found)
    return conversations.scanned_to >= boot_at


async def deliver(
    instance: Instance, connection: DshConnection, sessions: list[str], *, asked: bool = False
) -> list[str]:
    """Gives the sessions that were woken. With `asked`, a person overrules every limit.

    Each pending resume ends up delivered or held, unless the connection ends first.
    """
    woken, waiting, resumes = [], iter(sessions), instance.conversations.resumes

    async def work(share: Iterable[str]) -> None:
        for session in share:
            if not (resume := resumes.get(session)):
                continue
            delivery = _Delivery(instance, connection, session, resume, asked=asked)
            try:
                await patiently(delivery.attempt)
            except SessionGone:
                resumes.pop(session, None)
            except Exception as failure:
                error = failure if isinstance(failure, ReboundError) else instance.fault(failure)
                hold(instance, session, resume, "undeliverable", error.message)
            else:
                if delivery.woke:
                    woken.append(session)
                    connection.resumed.append(session)

    async with instance.delivering:
        await work(islice(waiting, 1))
        if woken and sessions[1:]:  # it warms up the code that all of them need
            first = connection.mirror.sessions.get(woken[0])
            await instance.changed.until(lambda: not first or first.asked, _FIRST_ALONE_SECONDS)
        await asyncio.gather(*(work(waiting) for _ in range(_AT_ONCE)))
    instance.notify_and_save()
    return woken


class _Delivery:
    """Of one pending resume. Each attempt reads DSH's log first, so it sends only what is left."""

    def __init__(
        self,
        instance: Instance,
        connection: DshConnection,
        session: str,
        resume: PendingResume,
        *,
        asked: bool,
    ) -> None:
        self._instance, self._connection = instance, connection
        self._session, self._resume, self._asked = session, resume, asked
        self.woke = False

    async def attempt(self) -> None:
        instance, connection = self._instance, self._connection
        session, resume, asked = self._session, self._resume, self._asked
        tail, found = await self._assess()
        if asked and resume.held == "maybe_deleted":  # the person has seen which message it is
            found = replace(found, lost=[*found.lost, *found.doubtful], doubtful=[])
        notices = Notices(instance.context, resume, tail, found, bridge=bool(connection.bridge))
        notice = notices.waking()
        wake = bool(notice or (found.lost and (found.was_running or asked)))
        reason: Reason | None = None
        if not asked and (wake or resume.snapshot.goal_armed):
            reason = resume.held if resume.held != "maybe_deleted" else None
            reason = reason or self._limit()
        later = resume.due is not None  # the continuation is not due yet; the queue need not wait
        if reason or later:
            notice, wake = None, False

        resume.messages = len(found.lost) + len(found.doubtful)
        self.woke |= wake  # before the call, which may take effect and still time out
        left = await self._send(notice or notices.quiet(), found, wake=wake)
        if resume.snapshot.goal_armed and not (reason or later):
            await connection.api.rearm_goal(session, paused_by_us=resume.ended_by_us)
            self.woke = True
        if self.woke:
            why = "asked" if asked else _CONTINUED[resume.cause]
            decide(instance, session, resume.cause, why, True)
            connection.mirror.follow(session)
            await connection.mirror.complete()  # from here on the mirror covers what was delivered
        resume.messages = len(left) + len(found.doubtful)
        if self.woke:  # only what is left may be sent again
            resume.ended, resume.snapshot.goal_armed = [], False
        if later:
            return
        if reason or left:
            hold(instance, session, resume, reason or "needs_bridge")
        elif found.doubtful:
            hold(instance, session, resume, "maybe_deleted", found.doubtful[0].text)
        elif instance.conversations.resumes.get(session) is resume:
            del instance.conversations.resumes[session]

    async def _assess(self) -> tuple[Tail, Interruption]:
        api, snapshot = self._connection.api, self._resume.snapshot
        tail = await api.tail(self._session)
        while True:
            if (turn := self._resume.cancelled_turn) is not None:
                tail.events = interruption.as_ours(tail.events, turn, self._resume.cancelled_at)
            try:
                return tail, interruption.assess(
                    tail.events, tail.inbox, snapshot, whole=tail.whole
                )
            except ReadFurther:
                await api.read_further(self._session, tail)

    def _limit(self) -> Reason | None:
        instance, resume, now = self._instance, self._resume, time.time()
        if resume.cause != "restart":
            return None  # the AutoContinuer has applied the policy already
        if variables.wanted_by(instance, resume):
            return "variables"
        paused = not resume.planned and instance.conversations.paused(self._session, now)
        boots, settings = instance.state.boots, instance.context.settings()
        # An agent's note waits for the restart, however long a person takes to approve that.
        cut_at = (
            instance.state.boot_at
            if resume.prompt and not resume.snapshot.running
            else resume.snapshot.at
        )
        return policy.after_boot(cut_at, boots, settings, now, paused=paused)

    async def _send(
        self, notice: Notice | None, found: Interruption, *, wake: bool
    ) -> list[Message]:
        """Gives the messages that must wait for a person."""
        api, bridge, session = self._connection.api, self._connection.bridge, self._session
        if bridge:
            front = [message for message in found.lost if message.key not in found.behind]
            back = [message for message in found.lost if message.key in found.behind]
            if notice or found.lost:
                await bridge.deliver(session, notice, front, back, wake=wake)
            return []
        # DSH's own API always wakes the session, and takes no files.
        theirs = [message for message in found.lost if message.source == "user"]
        if not wake:
            return theirs
        sendable = list(takewhile(lambda message: self._asked or not message.has_file, theirs))
        if notice:
            await api.say(session, notice.id, notice.text)
        for message in sendable:
            first = message.lane == "next-step" or message.key in found.ahead
            await api.resend(session, message, self._instance.context.words.lost_file, first=first)
        return theirs[len(sendable) :]
