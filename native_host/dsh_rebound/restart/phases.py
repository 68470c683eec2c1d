"""Carrying out a job's actions. The state machine decides which comes next."""

import asyncio
from contextlib import suppress

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.dsh.api.adapter import PATIENCE_SECONDS
from dsh_rebound.instance.instance import Instance
from dsh_rebound.instance.machine import actions, events
from dsh_rebound.instance.machine.state import Job
from dsh_rebound.protocol.views import Note
from dsh_rebound.restart import drain, gate, health, planner, stop_start, work

_ANSWER_SECONDS = 2
_LOGIN_SECONDS = 3
_RESUME_SECONDS = 120


async def perform(instance: Instance, action: actions.JobAction) -> events.JobResult:
    job = action.job
    match action:
        case actions.Prepare():
            if action.good_since:
                await health.mark_good(instance, action.good_since)
            chosen = await planner.to_end(instance, job.action)
            instance.dispatch(events.Surveyed(await work.survey(instance)))
            return events.Prepared(chosen.name)
        case actions.Rehearse():
            return await gate.rehearse(instance, job)
        case actions.Drain():
            return await drain.wait(instance, job)
        case actions.Record():
            return await _record(instance, job)
        case actions.Restart():
            return await stop_start.restart(instance, job, again=action.again)
        case actions.Stop():
            return await stop_start.stop(instance, job)
        case actions.Reconsider():
            return await stop_start.reconsider(instance, job)
        case actions.MakeRoom():
            return await stop_start.make_room(instance, action.after)
        case actions.Start():
            return await stop_start.start(instance, job)
        case actions.AwaitBoot():
            return await stop_start.await_boot(instance, job)
        case actions.Resume():
            return await _resume(instance, job)
        case actions.Explain():
            return await stop_start.explain(instance, action.problem, action.exit_code)
    raise NotImplementedError(action)


async def _record(instance: Instance, job: Job) -> events.JobResult:
    # The tool call or slash command that asked for this gets its answer first.
    await instance.changed.until(lambda: job.id not in instance.answering, _ANSWER_SECONDS)
    await stop_start.lock_home(instance)
    connection, listener = instance.connection, instance.process.listener
    if connection and instance.state.condition == "running":
        instance.dispatch(events.Surveyed(await work.survey(instance)))
        if not job.unchanged and job.action == "restart":
            with suppress(TimeoutError):
                async with asyncio.timeout(PATIENCE_SECONDS):
                    await health.list_plugins(instance, connection)
    elif not (listener and listener.launch and instance.context.system.still_listens(listener)):
        await instance.probe_now()
    chosen = await planner.to_end(instance, job.action)
    if not await gate.still_holds(instance, job):
        return events.ProfileChanged()
    return stop_start.cleared(instance, chosen)


async def _resume(instance: Instance, job: Job) -> events.JobResult:
    process, problem = instance.process, instance.state.problem
    if process.owner and job.mechanism == process.owner.name:
        await instance.context.system.tidy(process.owner)
    if problem and problem.code == "no_login" and (job.could_resume or process.launched_here):
        # A tab or the launcher is about to hand one in.
        await instance.changed.until(lambda: instance.connection, _LOGIN_SECONDS)
    resumed: list[str] = []
    try:
        async with asyncio.timeout(_RESUME_SECONDS):
            await _await_deliveries(instance, job, resumed)
    except TimeoutError:
        message = "DSH is slow to take its conversations back. `dsh-rebound status` shows the rest."
        instance.dispatch(events.Noted([Note("other", message)]))
    return events.Resumed(instance.pid, list(dict.fromkeys(resumed)), instance.conversations.held())


async def _await_deliveries(instance: Instance, job: Job, resumed: list[str]) -> None:
    while True:
        await instance.probe_now()
        if not (connection := instance.connection):
            if instance.state.condition == "running":
                return  # we have no login, or don't know its API
            continue
        try:
            await connection.settled.wait()
        finally:
            resumed += connection.resumed
        if not job.unchanged:  # otherwise there is no hurry
            with suppress(ReboundError):
                await health.list_plugins(instance, connection)
        if instance.connection is connection:
            return
