"""Giving each session what it is owed: one notice, then its queue, then its goal."""

import asyncio
import time
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice, takewhile

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.dsh.api import Api, Tail
from dsh_rebound.dsh.bridge import Notice
from dsh_rebound.dsh.events import OUR_PREFIX, Message
from dsh_rebound.keeper.instance import Contact, Instance
from dsh_rebound.protocol.views import Cause, Decision, Reason
from dsh_rebound.recovery import cut, policy, words
from dsh_rebound.recovery.cut import Cut, ReadFurther
from dsh_rebound.restart.journal import Owed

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


async def settle_all(instance: Instance, contact: Contact) -> None:
    """After each boot. The scan finds what was cut while we were not looking."""
    journal = instance.journal
    owed = list(journal.owed)
    watched = journal.job and journal.job.could_resume
    try:
        await settle(instance, contact, owed)
        if not watched:
            await _scan(instance, contact, owed)
    finally:
        contact.settled.set()
        instance.notify()
    if watched:
        await asyncio.sleep(_SCAN_AFTER_SECONDS)
        await _scan(instance, contact, owed)


async def _scan(instance: Instance, contact: Contact, known: list[str]) -> None:
    journal, boot_at = instance.journal, instance.boot_at
    count = policy.limits(instance.context.settings()).scan_sessions
    if journal.scanned_to >= boot_at or not count:
        return
    since, found = max(journal.scanned_to, time.time() - _SCAN_BACK_SECONDS), []
    for session in await contact.api.recent_sessions(count):
        if session in known or session in journal.owed:
            continue
        with suppress(ReboundError):
            tail = await contact.api.tail(session)
            if seen := cut.unwatched(tail.events, since):
                seen.title = tail.title
                journal.owed[session] = Owed(seen)
                found.append(session)
    journal.scanned_to = boot_at
    await settle(instance, contact, found)


async def settle(
    instance: Instance, contact: Contact, sessions: list[str], *, asked: bool = False
) -> list[str]:
    """Returns the sessions that were woken. With `asked`, a person overrules every limit."""
    woken, waiting = [], iter(sessions)

    async def work(share: Iterable[str]) -> None:
        for session in share:
            owed = instance.journal.owed.get(session)
            try:
                if owed and await _settle(instance, contact, session, owed, asked=asked):
                    woken.append(session)
                    contact.resumed.append(session)
            except ReboundError as error:
                if error.code == "not_found":
                    instance.journal.owed.pop(session, None)
                elif owed and error.code != "not_running":
                    hold(instance, session, owed, "undeliverable", error.message)

    async with instance.delivering:
        await work(islice(waiting, 1))
        if woken and sessions[1:]:  # it warms up the code that all of them need
            first = contact.mirror.sessions.get(woken[0])
            await instance.changed.until(lambda: not first or first.asked, _FIRST_ALONE_SECONDS)
        await asyncio.gather(*(work(waiting) for _ in range(_AT_ONCE)))
    instance.touch()
    return woken


async def _assess(api: Api, session: str, owed: Owed) -> tuple[Tail, Cut]:
    tail = await api.tail(session)
    while True:
        try:
            return tail, cut.assess(tail.events, tail.inbox, owed.seen, whole=tail.whole)
        except ReadFurther:
            await api.read_further(session, tail)


async def _settle(
    instance: Instance, contact: Contact, session: str, owed: Owed, *, asked: bool
) -> bool:
    tail, found = await _assess(contact.api, session, owed)
    lost, notice = found.lost, _notice_owed(instance, contact, owed, tail, found)
    wake = bool(notice or (lost and (found.was_running or asked)))
    reason = None
    if not asked and (wake or owed.seen.goal_armed):
        reason = owed.held or _limit(instance, session, owed)
    later = owed.due is not None  # the minder will ask again; the queue need not wait for that
    if reason or later:
        notice, wake = None, False

    left: list[Message] = []
    if contact.bridge and (notice or lost):
        front = [message for message in lost if message.key not in found.behind]
        back = [message for message in lost if message.key in found.behind]
        await contact.bridge.deliver(session, notice, front, back, wake=wake)
    elif wake:
        left = await _send_over_api(instance, contact.api, session, notice, found, asked=asked)
    else:
        left = [message for message in lost if message.source == "user"]
    if owed.seen.goal_armed and not (reason or later):
        await contact.api.rearm_goal(session)
        wake = True
    if wake:
        decide(instance, session, owed.cause, "asked" if asked else _CONTINUED[owed.cause], True)
        contact.mirror.follow(session)
        await contact.mirror.complete()  # from here on the mirror covers what was delivered
    owed.messages = len(left)
    if later:
        return False
    if reason or left:
        hold(instance, session, owed, reason or "needs_bridge")
    elif instance.journal.owed.get(session) is owed:
        del instance.journal.owed[session]
    return wake


def _limit(instance: Instance, session: str, owed: Owed) -> Reason | None:
    if owed.cause != "restart":
        return None  # the minder has ruled already
    journal, now = instance.journal, time.time()
    paused = not owed.planned and journal.paused(session, now)
    settings = instance.context.settings()
    return policy.after_boot(owed.seen.at, journal.boots, settings, now, paused=paused)


def _notice_owed(
    instance: Instance, contact: Contact, owed: Owed, tail: Tail, found: Cut
) -> Notice | None:
    ended, seen = cut.last_ending(tail.events), owed.seen
    if owed.cause == "restart":
        turn = found.turn
    else:
        turn = ended if ended and ended.turn == seen.turn else None
    stopped = seen.stopped or (ended and ended.ending == "stopped" and ended.turn >= seen.turn)
    prompt_key = OUR_PREFIX + owed.prompt_id
    taken_care_of = found.delivered | {message.key for message in found.lost}
    prompt = owed.prompt if not stopped and prompt_key not in taken_care_of else ""
    key = prompt_key if prompt else f"{OUR_PREFIX}{turn.turn}" if turn else ""
    if not key or key in found.delivered:
        return None

    said, texts = instance.context.words, instance.context.settings().texts
    paragraphs = []
    if turn or not contact.bridge:
        paragraphs.append(words.fixed_text(said, texts, owed.cause, asking=seen.asking))
    if contact.bridge and turn:
        answer = seen.answer if turn.turn == seen.turn else ""
        paragraphs += words.details(said, cut.last_calls(tail.events), answer)
    if contact.bridge and prompt:
        paragraphs.append(f"{said.your_prompt}\n{prompt}")
    return Notice(key, said.summaries[owed.cause], "\n\n".join(paragraphs))


async def _send_over_api(
    instance: Instance, api: Api, session: str, notice: Notice | None, found: Cut, *, asked: bool
) -> list[Message]:
    """The API wakes the session and takes no files. Returns what must wait for a person."""
    theirs = [message for message in found.lost if message.source == "user"]
    sendable = list(takewhile(lambda message: asked or not message.has_file, theirs))
    if notice:
        await api.say(session, notice.id, notice.text)
    for message in sendable:
        first = message.lane == "next-step" or message.key in found.ahead
        await api.resend(session, message, instance.context.words.lost_file, first=first)
    return theirs[len(sendable) :]


def hold(instance: Instance, session: str, owed: Owed, reason: Reason, detail: str = "") -> None:
    if owed.held != reason:
        decide(instance, session, owed.cause, reason, False, detail)
    owed.held, owed.detail, owed.due = reason, detail[:300], None


def decide(
    instance: Instance,
    session: str,
    cause: Cause,
    reason: Reason,
    continued: bool,
    detail: str = "",
) -> None:
    title = instance.title(session)
    instance.history.decide(
        Decision(time.time(), session, title, cause, continued, reason, detail[:300])
    )
    instance.touch()
