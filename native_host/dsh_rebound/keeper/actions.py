"""The requests that restart, stop or start DSH."""

import time
import uuid

from msgspec.structs import replace

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.dsh import address
from dsh_rebound.instance import monitor
from dsh_rebound.instance.instance import Instance
from dsh_rebound.instance.machine import events, jobs
from dsh_rebound.instance.machine.state import Job
from dsh_rebound.keeper.registry import Registry
from dsh_rebound.protocol import requests
from dsh_rebound.protocol.views import Action, Done, Note, Outcome, Pending
from dsh_rebound.restart import approvals, report

Act = requests.Restart | requests.Stop | requests.Start


async def follow(instance: Instance) -> Outcome | None:
    """Wait for the job under way. It goes on even if the client leaves."""
    if not (job := instance.state.job):
        return instance.history.last
    await instance.changed.until(lambda: not instance.state.job or instance.state.job.id != job.id)
    return instance.history.find(job.id)


def _nothing_to_do(instance: Instance, job: Job, message: str) -> Outcome:
    boot = instance.state.boot if instance.state.up else None
    outcome = Outcome(id=job.id, action=job.action, ok=True, began=job.began, pid=instance.pid)
    outcome.boot_id, outcome.notes = boot.id if boot else None, [Note("other", message)]
    return outcome


async def act(registry: Registry, instance: Instance, request: Act) -> Outcome | None:
    if instance.state.job and instance.state.job.id == request.job:
        return await follow(instance)
    if done := instance.history.find(request.job):
        return done
    instance.report_damage()
    jobs.require_idle(instance.state)
    job = Job(id=request.job or uuid.uuid4().hex, action="restart", began=time.time())
    if instance.connection:
        await monitor.check(instance, instance.connection, monitor.FROZEN_SECONDS, thorough=True)
        await instance.probe_now()  # if the connection has ended meanwhile
    match request:
        case requests.Start():
            return await _start(registry, instance, request, replace(job, action="start"))
        case requests.Stop():
            job = replace(job, action="stop", now=request.now)
            if not instance.state.up:
                return _nothing_to_do(instance, job, "DSH is stopped already.")
        case requests.Restart():
            job = replace(job, now=request.now, skip_check=request.skip_check)
            if not instance.state.up and instance.state.problem:
                raise instance.state.problem.error()
            _take_variables(instance, request)
    instance.dispatch(events.Requested(job))
    return await follow(instance)


async def _start(
    registry: Registry, instance: Instance, request: requests.Start, job: Job
) -> Outcome | None:
    await registry.discover()
    jobs.require_idle(instance.state)
    running = instance if instance.state.up else registry.running_on_same_home(instance)
    if running and not (request.safe and running is instance):
        message = f"DSH runs already at {running.address.url}."
        if lacking := running.process.lacking():
            message += (
                f" It lacks {', '.join(lacking)}. "
                "Run `dsh-rebound restart` from a shell that has them."
            )
        return _nothing_to_do(running, job, message)
    _take_variables(instance, request)
    if request.safe:
        job = replace(job, notes=[await report.enter_safe_mode(instance)])
        jobs.require_idle(instance.state)
    if running:
        job = replace(job, action="restart", skip_check=True)
    elif request.url:
        job = replace(job, notes=[*job.notes, *_return_to(instance, address.parse(request.url))])
    instance.dispatch(events.Requested(job))
    return await follow(instance)


def _take_variables(instance: Instance, request: requests.Restart | requests.Start) -> None:
    process = instance.process
    process.offer_environment(request.environment)
    if instance.state.up:
        return
    if request.require_variables and (missing := process.last_launch()[1]):
        raise ReboundError(
            "variables_missing",
            f"DSH had variables that are not stored and not in this shell: {', '.join(missing)}. "
            "Without them, interrupted conversations are held.",
        )
    process.note_lacking()


def _return_to(instance: Instance, asked: address.Address) -> list[Note]:
    """Start DSH at an address that it had before, where its command lets us choose the port."""
    started = instance.process.started
    if instance.routes.leads_from(asked):
        return []
    direct = asked.key == str(asked.port) and asked.scheme == instance.address.scheme
    if direct and started and started.command.option("--port") and not instance.process.owner:
        instance.routes.move_to(asked)
        return []
    return [Note("other", f"This DSH has moved to {instance.address.url}.")]


async def ask_as_agent(instance: Instance, request: Act, session: str) -> Done:
    if isinstance(request, requests.Start) or not instance.state.up:
        raise ReboundError("forbidden", "Only a person can start DSH.")
    action: Action = "stop" if isinstance(request, requests.Stop) else "restart"
    pending = Pending(id=uuid.uuid4().hex, action=action, session=session, force=request.now)
    return Done(await approvals.submit(instance, pending))
