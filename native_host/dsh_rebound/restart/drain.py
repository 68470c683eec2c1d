"""Waiting for running turns before a stop."""

import time
from collections.abc import Iterable

from dsh_rebound.dsh.sessions import Session
from dsh_rebound.keeper.instance import Instance
from dsh_rebound.protocol.views import Conversation, Pending
from dsh_rebound.restart.journal import Job

_CALLER_SECONDS = 5
"""However short its `wait_ms`, a caller gets this long to read the tool's answer."""


def holds(session: Session, now: float, silence_seconds: float) -> bool:
    if not session.running or session.questions:
        return False
    return bool(session.calls) or now - session.active_at < silence_seconds


def waited_for(
    sessions: Iterable[Session], request: Pending | None, now: float, silence_seconds: float
) -> list[Session]:
    busy = [session for session in sessions if holds(session, now, silence_seconds)]
    if request and request.force and request.wait_ms is None:
        return [s for s in busy if s.id == request.session and s.turn == request.turn]
    return busy


async def wait(instance: Instance, job: Job) -> None:
    settings, request = instance.context.settings, job.request
    if job.deadline is None:
        own = request.wait_ms / 1000 if request and request.wait_ms is not None else None
        job.deadline = time.time() + (settings().restart.drain_seconds if own is None else own)
    if contact := instance.contact:
        await contact.mirror.complete()
    while not job.now and instance.state == "running" and instance.boot_at == job.old_boot:
        now = time.time()
        busy = waited_for(
            instance.sessions.values(), request, now, settings().restart.silence_seconds
        )
        if now >= job.deadline:
            early = request and now < job.began + _CALLER_SECONDS
            busy = [s for s in busy if early and request and s.id == request.session]
        waiting = [Conversation(session.id, session.title) for session in busy]
        if waiting != instance.waiting:
            instance.waiting = waiting
            instance.touch()
        if not busy:
            return
        await instance.changed.wait(min(0.5, max(0.05, job.deadline - now)))
