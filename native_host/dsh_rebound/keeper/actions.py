"""The requests that restart, stop or start DSH."""

import asyncio
import time
import uuid

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.keeper import link, report
from dsh_rebound.keeper.instance import Instance
from dsh_rebound.keeper.registry import Registry
from dsh_rebound.protocol import requests
from dsh_rebound.protocol.views import Action, Done, Note, Outcome, Pending
from dsh_rebound.restart import approvals, pipeline
from dsh_rebound.restart.journal import Job

Act = requests.Restart | requests.Stop | requests.Start


async def follow(instance: Instance) -> Outcome | None:
    """A client that leaves takes only its waiting with it."""
    if instance.job_task:
        return await asyncio.shield(instance.job_task)
    return instance.history.last


def _as_it_is(instance: Instance, job: Job, message: str) -> Outcome:
    boot = instance.journal.boot if instance.up else None
    outcome = Outcome(id=job.id, action=job.action, ok=True, began=job.began, pid=instance.pid)
    outcome.boot_id, outcome.notes = boot.id if boot else None, [Note("other", message)]
    return outcome


async def act(registry: Registry, instance: Instance, request: Act) -> Outcome | None:
    if instance.journal.job and instance.journal.job.id == request.job:
        return await follow(instance)
    if done := instance.history.find(request.job):
        return done
    approvals.require_idle(instance)
    job = Job(id=request.job or uuid.uuid4().hex, action="restart", began=time.time())
    if instance.contact:
        await link.refresh(instance, instance.contact, link.FROZEN_SECONDS, thorough=True)
    offered: dict[str, str] = {}
    match request:
        case requests.Start():
            await registry.discover()
            running = instance if instance.up else registry.on_same_home(instance)
            job.action, offered = "start", request.environment
            if running and not (request.safe and running is instance):
                return _as_it_is(running, job, f"DSH runs already at {running.address.url}.")
            if request.safe:
                job.notes.append(await report.enter_safe_mode(instance))
            if running:
                job.action, job.now, job.skip_check = "restart", instance.state != "running", True
        case requests.Stop():
            job.action, job.now = "stop", request.now
            if not instance.up:
                return _as_it_is(instance, job, "DSH is stopped already.")
        case requests.Restart():
            job.now, job.skip_check = request.now, request.skip_check
            if not instance.up:
                if instance.problem:
                    raise instance.problem
                job.action = "start"
    approvals.require_idle(instance)
    job.old_boot = instance.boot_at
    pipeline.begin(instance, job, offered)
    return await follow(instance)


async def ask_as_agent(instance: Instance, request: Act, session: str) -> Done:
    if isinstance(request, requests.Start) or not instance.up:
        raise ReboundError("forbidden", "Only a person can start DSH.")
    action: Action = "stop" if isinstance(request, requests.Stop) else "restart"
    pending = Pending(id=uuid.uuid4().hex, action=action, session=session, force=request.now)
    said = instance.context.words
    return Done(
        said.awaits_approval if await approvals.submit(instance, pending) else said.accepted
    )


def hurry(instance: Instance) -> Done:
    if not instance.journal.job:
        raise ReboundError("not_found", "No restart is waiting.")
    instance.journal.job.now = True
    instance.touch()
    return Done()
