"""A restart, stop or start: the same phases with some left out, each journalled before it acts."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.dsh.bridge import Notice
from dsh_rebound.dsh.events import OUR_PREFIX
from dsh_rebound.dsh.stream import PATIENCE_SECONDS
from dsh_rebound.keeper import health, report
from dsh_rebound.keeper.instance import Instance
from dsh_rebound.mechanisms.base import BootFailed
from dsh_rebound.protocol.views import Note, Outcome, Phase, Problem
from dsh_rebound.restart import drain, planner, turnover
from dsh_rebound.restart.journal import Job

_LOGIN_SECONDS = 3
_RESUME_SECONDS = 120
_BY_REQUEST = "by request"


def begin(instance: Instance, job: Job, offered: dict[str, str] | None = None) -> None:
    """Also takes up a job that a killed keeper left, at the phase that it had reached."""
    instance.journal.job = job
    instance.job_task = instance.context.spawn(_run(instance, job, offered or {}))


def cancel(instance: Instance) -> None:
    job = instance.journal.job
    if not job or not instance.job_task:
        raise ReboundError("not_found", "There is nothing to cancel.")
    if job.committed:
        raise ReboundError("busy", "DSH has been told to stop already. It is too late to cancel.")
    instance.job_task.cancel(_BY_REQUEST)


async def _run(instance: Instance, job: Job, offered: dict[str, str]) -> Outcome:
    error: ReboundError | None = None
    try:
        await _phases(instance, job, offered)
    except asyncio.CancelledError as cancelled:
        if cancelled.args != (_BY_REQUEST,):
            raise  # the keeper is leaving; the journal keeps the job
        error = ReboundError("cancelled", f"The {job.action} was cancelled.")
    except ReboundError as failure:
        error = failure
    except Exception as fault:
        logging.exception("The %s failed", job.action)
        error = ReboundError("internal", f"dsh-rebound itself failed: {fault!r}. See keeper.log.")
    if error and error.code in ("boot_failed", "boot_timeout"):
        with suppress(ReboundError, OSError):
            error.message += f"\n{await report.blame(instance)}".rstrip()
    outcome = _outcome(instance, job, error)
    instance.history.add(outcome)
    instance.journal.job, instance.job_task, instance.waiting = None, None, []
    if health.failed(instance) and not instance.up:
        instance.state = "failed"
    instance.try_save()
    instance.notify()
    if error and error.code != "cancelled":
        instance.context.spawn(_tell_caller(instance, job, error))
    return outcome


async def _phases(instance: Instance, job: Job, offered: dict[str, str]) -> None:
    await instance.look()
    if job.action != "start" and not job.committed:
        if not instance.up:
            raise ReboundError("not_running", "DSH is not running any more. Start it.")
        await _prepare(instance, job)
    if job.action == "stop":
        await turnover.stop(instance, job)
        return
    await turnover.replace(instance, job, offered)
    await _resume(instance, job)


async def _prepare(instance: Instance, job: Job) -> None:
    plan = planner.for_stop if job.action == "stop" else planner.for_restart
    job.mechanism = (await plan(instance)).name  # refuse before anyone has waited for anything
    if instance.state == "running":
        await health.pass_probation(instance)
    steps: list[tuple[Phase, Callable[[Instance, Job], Awaitable[None]], bool]] = [
        ("rehearse", _rehearse, job.action == "restart" and not job.skip_check),
        ("drain", drain.wait, not job.now),
    ]
    for phase, step, wanted in steps:
        if wanted:
            turnover.enter(instance, job, phase)
            await step(instance, job)
    turnover.enter(instance, job, "record")
    # The tool call or slash command that asked for this gets its answer first.
    await instance.changed.until(lambda: job.id not in instance.answering, 2)
    contact = instance.contact
    if contact and instance.state == "running":
        await contact.mirror.complete()
        if not job.unchanged and job.action == "restart":
            with suppress(ReboundError, TimeoutError):
                await asyncio.wait_for(health.compare_plugins(instance, contact), PATIENCE_SECONDS)
    job.could_resume = bool(contact)
    if not contact and job.action == "restart":
        why = instance.problem.message if instance.problem else "DSH did not answer."
        job.notes.append(
            Note("not_resumed", f"It could not resume from a record of what was running. {why}")
        )


async def _rehearse(instance: Instance, job: Job) -> None:
    if not instance.context.settings().rehearsal.before_restart:
        return
    try:
        if instance.problem and instance.problem.code == "unknown_api":
            raise ReboundError("cannot_rehearse", "This version of DSH is not one that we know.")
        verdict = await health.require_rehearser(instance).gate(by_person=job.by == "person")
    except ReboundError as error:
        job.notes.append(Note("not_rehearsed", f"The restart was not rehearsed. {error.message}"))
        return
    job.unchanged = verdict is None
    if verdict and verdict.outcome == "fatal":
        faults = "\n".join(f.describe() for f in verdict.findings[:5] if f.severity == "fatal")
        raise ReboundError(
            "rehearsal_failed",
            f"DSH would not come back, so it was left running.\n{faults}\n"
            "Fix this, or restart anyway with --skip-check.",
        )
    fresh = [finding for finding in verdict.findings if not finding.preexisting] if verdict else []
    job.notes += [Note("plugin_warning", finding.describe()) for finding in fresh[:5]]


async def _resume(instance: Instance, job: Job) -> None:
    turnover.enter(instance, job, "resume")
    problem = instance.problem
    if problem and problem.code == "no_login" and (job.could_resume or instance.exit):
        await instance.changed.until(lambda: instance.contact, _LOGIN_SECONDS)  # one is on its way
    if contact := instance.contact:
        with suppress(TimeoutError):
            await asyncio.wait_for(contact.settled.wait(), _RESUME_SECONDS)
        if not job.unchanged:  # otherwise there is no hurry
            with suppress(ReboundError):
                await health.compare_plugins(instance, contact)
    elif instance.problem:
        message = "DSH answers, but its boot could not be confirmed and it could not resume."
        job.notes = [note for note in job.notes if note.code != "not_resumed"]
        job.notes.append(Note("not_resumed", f"{message} {instance.problem.message}"))


def _outcome(instance: Instance, job: Job, error: ReboundError | None) -> Outcome:
    booted = not error and job.action != "stop"
    journal, contact = instance.journal, instance.contact
    return Outcome(
        id=job.id,
        action=job.action,
        by=job.by,
        reason=job.request.reason[:300] if job.request else "",
        ok=not error,
        error=Problem.of(error) if error else None,
        began=job.began,
        seconds=time.time() - job.began,
        steps=job.steps,
        mechanism=job.mechanism,
        boot_id=journal.boot.id if booted and journal.boot else None,
        pid=instance.pid if booted else None,
        resumed=list(dict.fromkeys(contact.resumed)) if booted and contact else [],
        held=[session for session, owed in journal.owed.items() if owed.held and booted],
        notes=job.notes,
        exit_code=error.exit_code if isinstance(error, BootFailed) else None,
    )


async def _tell_caller(instance: Instance, job: Job, error: ReboundError) -> None:
    """An agent that waits to be woken must learn that the restart is not coming."""
    request, said = job.request, instance.context.words
    session = instance.sessions.get(request.session) if request else None
    unchanged = instance.boot_at == job.old_boot
    if request and request.continue_prompt and session and not session.stopped and unchanged:
        text = f"{said.restart_failed}\n{error.message}"
        notice = Notice(OUR_PREFIX + request.id, said.restart_failed, text)
        if instance.bridge:
            await instance.bridge.deliver(session.id, notice, wake=True)
