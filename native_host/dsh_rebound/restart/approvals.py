"""Agents' requests, and the person's word that turns one into a restart."""

import time

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.keeper.instance import Instance
from dsh_rebound.protocol.views import Outcome, Pending, Problem, Step
from dsh_rebound.restart import drain, pipeline, planner
from dsh_rebound.restart.journal import Job


def require_idle(instance: Instance) -> None:
    if damage := instance.damage:
        instance.damage = None
        instance.notify()
        raise damage
    if job := instance.journal.job:
        raise ReboundError("busy", f"A {job.action} of this DSH is under way already.")


async def submit(instance: Instance, request: Pending) -> bool:
    """Returns whether it waits for approval."""
    context = instance.context
    await (planner.for_stop if request.action == "stop" else planner.for_restart)(instance)
    if instance.contact:
        await instance.contact.mirror.complete()
    require_idle(instance)
    if instance.journal.pending:
        raise ReboundError("busy", "Another request waits for approval already.")
    now, settings = time.time(), context.settings()
    others = [
        f"- {session.title} ({session.id})"
        for session in instance.sessions.values()
        if session.id != request.session and drain.holds(session, now, float("inf"))
    ]
    if others and not request.force:
        raise ReboundError("sessions_busy", "\n".join([context.words.others_busy, *others[:50]]))
    if caller := instance.sessions.get(request.session):
        request.title, request.turn = caller.title, caller.turn
    if not settings.approval.required:
        _begin(instance, request, [])
        return False
    request.expires = now + settings.approval.expiry_seconds
    instance.journal.pending = request
    try:
        instance.save(durable=True)
    except ReboundError:
        instance.journal.pending = None
        raise
    instance.notify()
    context.spawn(expire(instance))
    return True


def _begin(instance: Instance, request: Pending, steps: list[Step]) -> None:
    job = Job(id=request.id, action=request.action, by="agent", began=time.time(), steps=steps)
    job.request, job.old_boot = request, instance.boot_at
    pipeline.begin(instance, job)
    instance.try_save()


def _pending(instance: Instance, request_id: str) -> Pending:
    request = instance.journal.pending
    if not request or request_id not in ("", request.id):
        raise ReboundError("not_found", "No such request waits for approval.")
    return request


def approve(instance: Instance, request_id: str) -> None:
    request = _pending(instance, request_id)
    if request.expires <= time.time():
        raise _lapse(instance)
    require_idle(instance)
    instance.journal.pending = None
    _begin(instance, request, [Step("approve", time.time())])


def deny(instance: Instance, request_id: str) -> None:
    _pending(instance, request_id)
    close(instance, ReboundError("denied", "A person denied the request."))


def withdraw(instance: Instance, session: str | None) -> None:
    """Cancel a request or a restart that has not begun. An agent may cancel only its own."""
    journal = instance.journal
    if journal.job and (
        session is None or (journal.job.request and journal.job.request.session == session)
    ):
        pipeline.cancel(instance)
    elif journal.pending and session in (None, journal.pending.session):
        close(instance, ReboundError("cancelled", "The request was cancelled."))
    else:
        raise ReboundError("not_found", "There is nothing of yours to cancel.")


def close(instance: Instance, why: ReboundError) -> ReboundError:
    if request := instance.journal.pending:
        instance.journal.pending = None
        outcome = Outcome(id=request.id, action=request.action, ok=False, began=time.time())
        outcome.by, outcome.reason, outcome.error = "agent", request.reason[:300], Problem.of(why)
        instance.history.add(outcome)
        instance.try_save()
        instance.notify()
    return why


def _lapse(instance: Instance) -> ReboundError:
    return close(instance, ReboundError("expired", "Nobody approved the request in time."))


async def expire(instance: Instance) -> None:
    request = instance.journal.pending
    while request and instance.journal.pending is request:
        if (left := request.expires - time.time()) <= 0:
            _lapse(instance)
        else:
            await instance.changed.wait(min(left, 5))  # timers stand still while a machine sleeps
