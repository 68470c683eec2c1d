"""Waiting for running turns before a stop."""

import math
import time
from collections.abc import Iterable

from dsh_rebound.dsh.api.session import Session
from dsh_rebound.instance import monitor
from dsh_rebound.instance.instance import Instance
from dsh_rebound.instance.machine import events
from dsh_rebound.instance.machine.state import Job
from dsh_rebound.protocol.views import Conversation, Pending

_HANDOVER_SECONDS = 1
"""From the end of a subagent until DSH has woken its parent with the result."""
_CALLER_SECONDS = 5
"""However short its `wait_ms`, a caller gets this long to read the tool's answer."""


def holds(session: Session, now: float, silence_seconds: float) -> bool:
    """Whether a restart waits for this session."""
    if session.compacting or (session.subagents and not session.subagents_ask):
        return True
    if not session.running:
        return now - session.subagent_ended_at < _HANDOVER_SECONDS
    if session.questions:
        return False
    return bool(session.calls) or now - session.active_at < silence_seconds


def waited_for(
    sessions: Iterable[Session], request: Pending | None, now: float, silence_seconds: float
) -> list[Session]:
    busy = [session for session in sessions if holds(session, now, silence_seconds)]
    if request and request.force and request.wait_ms is None:
        return [s for s in busy if s.running and s.id == request.session and s.turn == request.turn]
    return busy


async def wait(instance: Instance, job: Job) -> events.Drained:
    """While DSH gives no answer we can't tell that a turn has ended, so we keep waiting."""
    assert job.deadline is not None
    request, heard_at = job.request, time.time()
    while True:
        in_touch = await _in_touch(instance)
        now, silence = time.time(), instance.context.settings().restart.silence_seconds
        heard_at = now if in_touch else heard_at
        sessions = instance.sessions.values() if in_touch else _as_last_seen(instance)
        busy = waited_for(sessions, request, now, silence if in_touch else math.inf)
        if now >= job.deadline:
            early = now < job.began + _CALLER_SECONDS
            busy = [s for s in busy if early and s.running and request and s.id == request.session]
        if not busy and (in_touch or now >= min(job.deadline, heard_at + silence)):
            return events.Drained()
        waiting = [Conversation(session.id, session.title) for session in busy]
        if waiting != instance.state.waiting:
            instance.dispatch(events.StillWaiting(waiting))
        await instance.changed.wait(min(0.5, max(0.05, job.deadline - now)))


def _as_last_seen(instance: Instance) -> Iterable[Session]:
    """By the mirror, or else by the journal, which an earlier keeper may have written."""
    saved = {
        session: Session(session, snapshot.title, turn=snapshot.turn, running=True)
        for session, snapshot in instance.conversations.snapshots.items()
        if (snapshot.running and not snapshot.asking)
        or any(work.kind in ("subagent", "compaction") for work in snapshot.work)
    }
    return (saved | instance.sessions).values()


async def _in_touch(instance: Instance) -> bool:
    """Whether the mirror is current, or there is none to be had."""
    connection = instance.connection
    if instance.state.condition != "running":
        return False
    if not connection:
        return bool(instance.state.problem)
    if not await connection.mirror.complete():
        return False
    now, silence = time.time(), instance.context.settings().restart.silence_seconds
    running = [session for session in instance.sessions.values() if holds(session, now, math.inf)]
    if running and not any(holds(session, now, silence) for session in running):
        await monitor.check(instance, connection)  # their silence may be a stall of DSH itself
    return instance.connection is connection and instance.state.condition == "running"
