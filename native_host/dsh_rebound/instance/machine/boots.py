"""Rules for boots: when one is new, when it has ended, and whether its end was a crash."""

from msgspec.structs import replace

from dsh_rebound.base.errors import BootFailed
from dsh_rebound.instance.machine import actions, events
from dsh_rebound.instance.machine.draft import Draft
from dsh_rebound.instance.machine.state import PROBATION_SECONDS, Boot, Probation
from dsh_rebound.protocol.views import Note, Outcome, Pending, Problem

COMEBACK_SECONDS = 1.5
INTERRUPTED = (129, 130, 143)
"""Exit codes after a closed terminal, Ctrl-C and SIGTERM."""
_ASKED_TO_STOP = (0, *INTERRUPTED)
_KEPT_BOOTS = 1001


def on_probe(draft: Draft, probe: events.Probed) -> None:
    before, boot = draft.state, draft.state.boot
    draft.set(
        condition=probe.condition,
        problem=probe.problem,
        marks=probe.marks,
        connected=probe.connected,
    )
    same = boot.same_boot(probe.marks) if boot else None
    if boot:
        # With no marks, only a closed port or a boot in progress shows an end. Silence does not.
        seen_to_end = probe.condition == "stopped" or (
            probe.condition == "starting" and before.condition == "running"
        )
        ended = (boot.ended or seen_to_end) if same is None else not same
        known = probe.exit_code is not None
        orderly = probe.exit_code in _ASKED_TO_STOP if known else boot.orderly or probe.leaving
        draft.set(
            boot=replace(boot, ended=ended, orderly=ended and orderly),
            confirmed=before.confirmed or bool(same),
        )
    if probe.condition == "running":
        _on_running(draft, probe, same)

    if draft.state.up:
        draft.set(down_since=None)
    elif before.up and not (before.job and before.job.committed):
        draft.set(down_since=draft.now)
    if draft.state.displaced and not before.displaced:
        draft.do(actions.MeetNewcomer())


def _on_running(draft: Draft, probe: events.Probed, same: bool | None) -> None:
    boot, marks = draft.state.boot, probe.marks
    if not boot or boot.ended:
        _begin_boot(draft)
    else:
        if same is None and not draft.state.confirmed:
            # It may have restarted while no keeper ran. If it has not, nothing is resumed.
            draft.do(actions.PendResumes(planned=False, certain=False))
        bridge, derived = marks.bridge or boot.bridge, marks.derived or boot.derived
        draft.set(boot=replace(boot, bridge=bridge, derived=derived), confirmed=True)
    state = draft.state
    if not state.probation or state.probation.boot_at != state.boot_at:
        draft.set(probation=Probation(state.boot_at, probe.began or draft.now))
        draft.do(actions.TakeStock())


def _begin_boot(draft: Draft) -> None:
    state, marks, job = draft.state, draft.state.marks, draft.state.job
    at = max(draft.now, state.boot_at + 0.001)  # also after the clock was set back
    old = state.boot
    if old and old.ended:
        by_a_person = (
            job.by == "person" and (job.action == "restart" or old.orderly) if job else old.orderly
        )
        if not by_a_person:
            draft.set(boots=[*state.boots, at][-_KEPT_BOOTS:])
    boot = Boot(id=marks.bridge or marks.derived, at=at, bridge=marks.bridge, derived=marks.derived)
    draft.set(boot=boot, confirmed=True, fault=None)
    request = job.request if job and job.action != "stop" else None
    certain = not old or old.ended
    if certain and state.pending:
        request = _fulfil(draft, state.pending) or request
    draft.do(actions.PendResumes(planned=job is not None, request=request, certain=certain))


def _fulfil(draft: Draft, request: Pending) -> Pending | None:
    """Any new boot settles a request that waits for approval. Gives it if it has a prompt."""
    note = Note("other", "DSH was restarted in another way while this waited for approval.")
    outcome = Outcome(id=request.id, action=request.action, by="agent", ok=True, began=draft.now)
    draft.set(pending=None)
    draft.report(replace(outcome, reason=request.reason[:300], notes=[note]))
    if request.continue_prompt:
        return request
    draft.do(actions.TellCaller(request, None))
    return None


def name_current_boot(draft: Draft) -> None:
    """Make `boot` the one that is there now, though it is frozen or not ready.

    Otherwise its first answer would be taken for the new boot that a restart waits for.
    """
    if draft.state.up and not (draft.state.serving and draft.state.confirmed):
        _begin_boot(draft)


def pass_probation(draft: Draft) -> float | None:
    """Gives the time at which the boot began, unless it has passed before."""
    probation = draft.state.probation
    if not probation or probation.passed or probation.boot_at != draft.state.boot_at:
        return None
    draft.set(probation=replace(probation, passed=True))
    return probation.began


def advance(draft: Draft) -> None:
    state = draft.state
    if state.serving and state.probation and draft.now >= state.probation.ends:
        _mark_good(draft)
        draft.set(probation=replace(state.probation, passed=True))
    if state.down_since and draft.now >= state.down_since + COMEBACK_SECONDS:
        draft.set(down_since=None)
        draft.do(actions.InspectEnd(state.boot_at, state.down_since))


def _mark_good(draft: Draft) -> None:
    if began := pass_probation(draft):
        draft.do(actions.MarkGood(began))


def on_end_inspected(draft: Draft, end: events.EndInspected) -> None:
    """An end that we did not ask for is a crash, unless somebody else asked for it."""
    state, code, last = draft.state, end.exit_code, draft.state.last
    if state.up or state.job or state.boot_at != end.boot_at:
        return
    edited = bool(end.changed_at and state.probation and end.changed_at > state.probation.began)
    if edited or code in _ASKED_TO_STOP:  # the profile that it began with is not to blame
        _mark_good(draft)
    age = end.ended_at - state.boot_at
    ours = last and last.ok and last.boot_id and state.boot and last.boot_id == state.boot.id
    young = ours and not edited and age < PROBATION_SECONDS
    # With no exit code, only the timing tells a crash from a Ctrl-C.
    suspicious = young or (end.changed_at and end.ended_at - end.changed_at < PROBATION_SECONDS)
    if code in _ASKED_TO_STOP or (code is None and not suspicious):
        return
    if last and young:
        cause, outcome = f"DSH died {age:.0f} s after it had started", last
    else:
        cause = "DSH died by itself"
        outcome = Outcome(id=f"crash-{end.ended_at}", action="crash", ok=False, began=end.ended_at)
    error = Problem.of(BootFailed(cause, code))
    draft.report(replace(outcome, ok=False, error=error, exit_code=code))


def on_plugins(draft: Draft, listed: events.PluginsListed) -> None:
    """Note, on the restart that began this boot, the plugins that were active only before it."""
    state, last = draft.state, draft.state.last
    draft.set(plugins=listed.active)
    if lost := sorted(set(state.plugins) - set(listed.active)):
        note = Note("plugins_lost", f"Active before, but not now: {', '.join(lost)}."[:2000])
        if state.job and state.job.committed:
            draft.set_job(notes=[*state.job.notes, note])
        elif last and state.boot and last.boot_id == state.boot.id:
            draft.report(replace(last, notes=[*last.notes, note]))
