"""The rehearsal that a restart must pass, and that must still hold at the moment of the stop."""

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.instance.instance import Instance
from dsh_rebound.instance.machine import events
from dsh_rebound.instance.machine.state import Job
from dsh_rebound.protocol.views import Note
from dsh_rebound.rehearsal.rehearser import Rehearser

_LISTED_FINDINGS = 5


def require_rehearser(instance: Instance) -> Rehearser:
    if rehearser := instance.rehearser():
        return rehearser
    raise ReboundError("cannot_rehearse", "The files of this DSH are not on this machine.")


async def rehearse(instance: Instance, job: Job) -> events.Rehearsed:
    if not instance.context.settings().rehearsal.before_restart:
        return events.Rehearsed([], ran=False)
    try:
        if (problem := instance.state.problem) and problem.code == "unknown_api":
            raise ReboundError("cannot_rehearse", "This version of DSH is not one that we know.")
        verdict = await require_rehearser(instance).gate(by_person=job.by == "person")
    except ReboundError as error:
        note = Note("not_rehearsed", f"The restart was not rehearsed. {error.message}")
        return events.Rehearsed([note], ran=False)
    if not verdict:
        return events.Rehearsed([])
    if verdict.outcome == "fatal":
        fatal = [finding for finding in verdict.findings if finding.severity == "fatal"]
        faults = "\n".join(finding.describe() for finding in fatal[:_LISTED_FINDINGS])
        raise ReboundError(
            "rehearsal_failed",
            f"DSH would not come back, so it was left running.\n{faults}\n"
            "Fix this, or restart anyway with --skip-check.",
        )
    fresh = [finding for finding in verdict.findings if not finding.preexisting]
    notes = [Note("plugin_warning", finding.describe()) for finding in fresh[:_LISTED_FINDINGS]]
    return events.Rehearsed(notes, verdict_at=verdict.at)


async def still_holds(instance: Instance, job: Job) -> bool:
    """False if the profile was edited after the job's rehearsal, as it can be during a drain."""
    return not job.rehearsed or await require_rehearser(instance).still_holds(job.verdict_at)
