"""Rules for agents' requests, which become jobs when a person approves them."""

from msgspec.structs import replace

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.instance.machine import actions, jobs
from dsh_rebound.instance.machine.draft import Draft
from dsh_rebound.instance.machine.state import Job, State
from dsh_rebound.protocol.views import Outcome, Pending, Problem, Step

_EXPIRED = Problem("expired", "Nobody approved the request in time.")


def require_none_waits(state: State) -> None:
    jobs.require_idle(state)
    if state.pending:
        raise ReboundError("busy", "Another request waits for approval already.")


def ask(draft: Draft, request: Pending) -> None:
    require_none_waits(draft.state)
    settings = draft.settings.approval
    if settings.required:
        draft.set(pending=replace(request, expires=draft.now + settings.expiry_seconds))
    elif draft.state.up:
        _begin(draft, request, [])
    else:
        raise ReboundError("forbidden", "Only a person can start DSH.")


def approve(draft: Draft, request_id: str) -> None:
    request = _waiting(draft, request_id)
    if request.expires <= draft.now:
        raise _EXPIRED.error()
    _begin(draft, request, [Step("approve", draft.now)])
    draft.set(pending=None)


def decline(draft: Draft, request_id: str, why: Problem, *, tell: bool = True) -> None:
    request = _waiting(draft, request_id)
    draft.set(pending=None)
    outcome = Outcome(id=request.id, action=request.action, by="agent", ok=False, began=draft.now)
    draft.report(replace(outcome, reason=request.reason[:300], error=why))
    if tell:
        draft.do(actions.TellCaller(request, why))


def cancel(draft: Draft, session: str | None) -> None:
    """Cancel a request, or a job that has not stopped DSH. An agent may cancel only its own."""
    job, pending = draft.state.job, draft.state.pending
    if job and (session is None or (job.request and job.request.session == session)):
        jobs.cancel(draft, by_caller=session is not None)
    elif pending and session in (None, pending.session):
        decline(
            draft,
            pending.id,
            Problem("cancelled", "The request was cancelled."),
            tell=session is None,
        )
    else:
        raise ReboundError("not_found", "There is nothing of yours to cancel.")


def expire(draft: Draft) -> None:
    if (request := draft.state.pending) and request.expires <= draft.now:
        decline(draft, request.id, _EXPIRED)


def _waiting(draft: Draft, request_id: str) -> Pending:
    request = draft.state.pending
    if not request or request_id not in ("", request.id):
        raise ReboundError("not_found", "No such request waits for approval.")
    return request


def _begin(draft: Draft, request: Pending, steps: list[Step]) -> None:
    job = Job(id=request.id, action=request.action, by="agent", began=draft.now)
    jobs.begin(draft, replace(job, steps=steps, request=request))
