"""The state machine of an instance. It does no I/O and reads no clock.

`transition` is the only code that changes a `State`. See docs/architecture.md for the diagram.
"""

from dsh_rebound.base.settings import Settings
from dsh_rebound.instance.machine import approvals, boots, events, jobs
from dsh_rebound.instance.machine.actions import Action
from dsh_rebound.instance.machine.draft import Draft
from dsh_rebound.instance.machine.events import Event
from dsh_rebound.instance.machine.state import State


def transition(
    state: State, event: Event, now: float, settings: Settings
) -> tuple[State, list[Action]]:
    """The next state and the actions to run. Raises ReboundError to refuse a request."""
    draft = Draft(state, now, settings)
    match event:
        case events.Probed():
            boots.on_probe(draft, event)
        case events.Disconnected():
            draft.set(connected=False)
        case events.PluginsListed():
            boots.on_plugins(draft, event)
        case events.EndInspected():
            boots.on_end_inspected(draft, event)
        case events.Faulted():
            draft.set(fault=event.problem)
        case events.Requested():
            jobs.begin(draft, event.job)
        case events.Hurried():
            jobs.hurry(draft)
        case events.Cancelled():
            approvals.cancel(draft, event.session)
        case events.Asked():
            approvals.ask(draft, event.request)
        case events.Approved():
            approvals.approve(draft, event.request)
        case events.Declined():
            approvals.decline(draft, event.request, event.problem, tell=event.tell)
        case events.JobResult():
            jobs.on_result(draft, event)
    # These follow from the state and the time alone, whatever the event was.
    approvals.expire(draft)
    jobs.advance(draft)
    boots.advance(draft)
    return draft.state, draft.actions


def next_deadline(state: State) -> float | None:
    """When the machine next needs a `Tick`."""
    job, probation = state.job, state.probation
    times = [
        state.pending.expires if state.pending else None,
        job.give_up_at if job else None,
        state.down_since and state.down_since + boots.COMEBACK_SECONDS,
        probation.ends if probation and not probation.passed and state.serving else None,
    ]
    return min(filter(None, times), default=None)
