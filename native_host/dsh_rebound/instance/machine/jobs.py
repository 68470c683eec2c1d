"""Rules for jobs: the phases of a restart, a stop or a start, and how each ends."""

from typing import Any

from msgspec.structs import replace

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.instance.machine import actions, boots, events
from dsh_rebound.instance.machine.draft import Draft
from dsh_rebound.instance.machine.state import Job, State
from dsh_rebound.protocol.views import Note, Outcome, Phase, Problem, Step

NEXT_STEP = "See `dsh-rebound logs`, then try `start`, `start --safe` or `rollback`."
_OF_THE_GATE = ("not_rehearsed", "plugin_warning")


def require_idle(state: State) -> None:
    if state.job:
        raise ReboundError("busy", f"A {state.job.action} of this DSH is under way already.")


def begin(draft: Draft, job: Job) -> None:
    require_idle(draft.state)
    boots.name_current_boot(draft)
    state = draft.state
    draft.set(job=replace(job, old_boot=state.boot_at), acting=False, down_since=None)
    if not state.up and job.action == "restart":
        draft.set_job(action="start")
    elif state.condition != "running":  # it has no turn that could finish
        draft.set_job(now=True)


def hurry(draft: Draft) -> None:
    if not draft.state.job:
        raise ReboundError("not_found", "No restart is waiting.")
    draft.set_job(now=True)
    if draft.job.phase == "drain" and draft.state.acting:
        _record(draft)


def cancel(draft: Draft, *, by_caller: bool) -> None:
    if draft.job.committed:
        raise ReboundError("busy", "DSH has been told to stop already. It is too late to cancel.")
    _finish(
        draft, Problem("cancelled", f"The {draft.job.action} was cancelled."), tell=not by_caller
    )


def advance(draft: Draft) -> None:
    """Bring the job in line with what was last seen. This also takes up a killed keeper's job."""
    state, job = draft.state, draft.state.job
    if not job or state.condition is None:
        return
    old_boot_serves = state.serving and state.boot_at == job.old_boot
    if job.action == "stop":
        _advance_stop(draft, old_boot_serves)
    elif job.phase == "resume":
        _advance_resume(draft)
    elif state.condition == "running" and (job.action == "start" or not old_boot_serves):
        _on_new_boot(draft)
    elif job.give_up_at and draft.now >= job.give_up_at:
        _on_overdue(draft)
    elif job.committed:
        _await_boot(draft, old_boot_serves)
    elif job.action == "start":
        if not state.acting:
            _wait_for_boot(draft)
            _act(draft, actions.MakeRoom(draft.job))
    elif old_boot_serves:
        _continue_preparing(draft)
    else:
        _on_early_end(draft)


def _advance_stop(draft: Draft, old_boot_serves: bool) -> None:
    state, job = draft.state, draft.job
    if job.committed:
        if state.acting:
            return
        if old_boot_serves:
            _act(draft, actions.Reconsider(job))
        else:
            _on_stopped(draft)
    elif old_boot_serves:
        _continue_preparing(draft)
    elif state.up:
        message = "DSH has been started anew since this stop was asked for, so it is left running."
        _finish(draft, Problem("cancelled", message))
    else:
        _on_early_end(draft)


def _on_overdue(draft: Draft) -> None:
    job, seconds = draft.job, draft.settings.restart.boot_timeout_seconds
    late = Problem("boot_timeout", f"DSH was not ready after {seconds:g} s.")
    if draft.state.acting:
        _explain(draft, late)
    elif draft.state.up and not draft.state.serving:
        _finish(draft, Problem(late.code, f"{late.message} {NEXT_STEP}"))
    else:  # since then a person may have stopped DSH, or be at work in it
        message = f"The keeper was ended during this {job.action}, too long ago to carry on."
        _finish(draft, Problem("cancelled", message))


def _on_early_end(draft: Draft) -> None:
    """The boot ended before we had touched it. What a person has ended stays ended."""
    _halt(draft)
    if draft.state.up:  # somebody else is restarting it
        if not draft.job.give_up_at:
            _wait_for_boot(draft)
    elif draft.now >= (draft.state.down_since or 0) + boots.COMEBACK_SECONDS:
        _finish(draft, Problem("not_running", "DSH is not running any more. Start it."))


def _continue_preparing(draft: Draft) -> None:
    if not draft.state.acting:
        running = draft.state.condition == "running"
        draft.set_job(give_up_at=None)
        _act(draft, actions.Prepare(draft.job, boots.pass_probation(draft) if running else None))


def _await_boot(draft: Draft, old_boot_serves: bool) -> None:
    state, job = draft.state, draft.job
    if state.displaced and state.problem:
        _finish(draft, state.problem)
        return
    if not state.acting:
        _wait_for_boot(draft, draft.settings.restart.stop_grace_seconds)
        draft.set_job(attempts=0)  # the earlier keeper's attempt may never have been made
        if old_boot_serves and job.action == "restart":
            _act(draft, actions.Reconsider(draft.job))
        else:
            _act(draft, actions.AwaitBoot(draft.job))
    if not old_boot_serves:
        if job.phase == "stop":
            _enter(draft, "start")
        if state.up:
            _enter(draft, "verify")


def _on_new_boot(draft: Draft) -> None:
    if not draft.job.committed:
        verb = "started" if draft.job.action == "start" else "restarted"
        draft.set_job(mechanism=None)
        _note(draft, [Note("other", f"Something else has {verb} DSH meanwhile.")])
    elif draft.job.phase == "stop":
        _enter(draft, "start")
    _enter(draft, "verify")
    _enter(draft, "resume")
    draft.set_job(give_up_at=None)
    _act(draft, actions.Resume(draft.job))


def _advance_resume(draft: Draft) -> None:
    if not draft.state.serving:
        message = f"DSH ended again right after it had started. {NEXT_STEP}"
        _finish(draft, Problem("boot_failed", message))
    elif not draft.state.acting:
        _act(draft, actions.Resume(draft.job))


def on_result(draft: Draft, result: events.JobResult) -> None:
    if not (draft.state.job and draft.state.acting):
        return
    match result:
        case events.Prepared():
            draft.set_job(mechanism=result.mechanism)
            _rehearse(draft)
        case events.ProfileChanged():
            _rehearse(draft)
        case events.Rehearsed():
            others = [note for note in draft.job.notes if note.code not in _OF_THE_GATE]
            notes = [*others, *result.notes]
            draft.set_job(rehearsed=result.ran, verdict_at=result.verdict_at, notes=notes)
            _drain(draft)
        case events.Surveyed():
            draft.set_job(ending=result.ending)
        case events.StillWaiting():
            draft.set(waiting=result.conversations)
        case events.Drained():
            _record(draft)
        case events.Cleared():
            _commit(draft, result.mechanism)
        case events.Noted():
            _note(draft, result.notes)
        case events.Stopped():
            _on_stopped(draft)
        case events.AttemptFailed():
            _on_boot_failed(draft, result)
        case events.Resumed():
            _on_resumed(draft, result)
        case events.Failed():
            _finish(draft, result.problem, exit_code=result.exit_code)


def _rehearse(draft: Draft) -> None:
    if draft.job.action == "restart" and not draft.job.skip_check:
        _enter(draft, "rehearse")
        _act(draft, actions.Rehearse(draft.job))
    else:
        _drain(draft)


def _drain(draft: Draft) -> None:
    job = draft.job
    if job.now:
        _record(draft)
        return
    if job.deadline is None:
        seconds = draft.settings.restart.drain_seconds
        if job.request and job.request.wait_ms is not None:
            seconds = job.request.wait_ms / 1000
        draft.set_job(deadline=draft.now + seconds)
    _enter(draft, "drain")
    _act(draft, actions.Drain(draft.job))


def _record(draft: Draft) -> None:
    _enter(draft, "record")
    draft.set(waiting=[])
    _act(draft, actions.Record(draft.job))


def _commit(draft: Draft, mechanism: str) -> None:
    state, job = draft.state, draft.job
    draft.set_job(mechanism=mechanism)
    if job.action == "start" or job.phase in ("start", "verify"):
        _enter(draft, "start")
        _wait_for_boot(draft)
        draft.set_job(attempts=job.attempts + 1)
        _act(draft, actions.Start(draft.job))
        return
    draft.set_job(attempts=1)
    if not job.committed:
        draft.set_job(could_resume=state.connected)
        if job.action == "restart" and not state.connected:
            why = state.problem.message if state.problem else "DSH did not answer."
            message = f"It could not resume from a record of what was running. {why}"
            _note(draft, [Note("not_resumed", message)])
    _enter(draft, "stop")
    if job.action == "stop":
        _act(draft, actions.Stop(draft.job))
    else:
        _wait_for_boot(draft, draft.settings.restart.stop_grace_seconds)
        _act(draft, actions.Restart(draft.job, again=job.committed))


def _on_stopped(draft: Draft) -> None:
    if draft.state.up:
        _note(draft, [Note("other", "Something else has started DSH again since.")])
    _finish(draft, None)


def _on_boot_failed(draft: Draft, failure: events.AttemptFailed) -> None:
    used_up = draft.job.attempts >= draft.settings.restart.start_attempts
    if used_up or failure.exit_code in boots.INTERRUPTED:
        _explain(draft, failure.problem, failure.exit_code)
    else:
        _enter(draft, "start")
        _wait_for_boot(draft)
        _act(draft, actions.MakeRoom(draft.job, failure))


def _explain(draft: Draft, problem: Problem, exit_code: int | None = None) -> None:
    draft.set_job(give_up_at=None)
    _act(draft, actions.Explain(draft.job, problem, exit_code))


def _on_resumed(draft: Draft, result: events.Resumed) -> None:
    state = draft.state
    if state.problem and not state.connected:
        message = "DSH answers, but its boot could not be confirmed and it could not resume."
        draft.set_job(notes=[note for note in draft.job.notes if note.code != "not_resumed"])
        _note(draft, [Note("not_resumed", f"{message} {state.problem.message}")])
    boot_id = state.boot.id if state.boot else None
    _finish(draft, None, boot_id=boot_id, pid=result.pid, resumed=result.resumed, held=result.held)


def _finish(draft: Draft, error: Problem | None, *, tell: bool = True, **fields: Any) -> None:
    job, state = draft.job, draft.state
    old_boot_serves = state.serving and state.boot_at == job.old_boot
    _halt(draft)
    draft.set(job=None, waiting=[])
    draft.report(
        Outcome(
            id=job.id,
            action=job.action,
            by=job.by,
            reason=job.request.reason[:300] if job.request else "",
            ok=not error,
            error=error,
            began=job.began,
            seconds=draft.now - job.began,
            steps=job.steps,
            mechanism=job.mechanism,
            ended=job.ending if job.committed and not old_boot_serves else [],
            notes=job.notes,
            **fields,
        )
    )
    if error and job.committed and old_boot_serves:
        draft.do(actions.DeliverPending())
    if error and job.request and tell:
        if old_boot_serves or job.action == "stop":
            draft.do(actions.TellCaller(job.request, error))
        elif state.boot_at == job.old_boot:  # whichever boot comes next is its restart
            draft.do(actions.PendResumes(planned=True, request=job.request))


def _enter(draft: Draft, phase: Phase) -> None:
    if draft.job.phase != phase:
        draft.set_job(steps=[*draft.job.steps, Step(phase, draft.now)])


def _note(draft: Draft, notes: list[Note]) -> None:
    known = draft.job.notes
    draft.set_job(notes=[*known, *(note for note in notes if note not in known)])


def _wait_for_boot(draft: Draft, extra_seconds: float = 0) -> None:
    seconds = draft.settings.restart.boot_timeout_seconds + extra_seconds
    draft.set_job(give_up_at=draft.now + seconds)


def _act(draft: Draft, action: actions.JobAction) -> None:
    draft.set(acting=True)
    draft.do(action)


def _halt(draft: Draft) -> None:
    if draft.state.acting:
        draft.set(acting=False, waiting=[])
        draft.do(actions.Halt())
