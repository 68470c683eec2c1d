"""An agent's request for a restart or a stop."""

import math
import time

from msgspec.structs import replace

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.base.redact import redact
from dsh_rebound.instance.instance import Instance
from dsh_rebound.instance.machine import approvals, events
from dsh_rebound.protocol.views import Pending, Problem
from dsh_rebound.recovery import words
from dsh_rebound.restart import drain, planner, work

_LISTED_SESSIONS = 50


async def submit(instance: Instance, request: Pending) -> str:
    """Gives the answer for the agent."""
    state, said = instance.state, instance.context.words
    if request.id not in (state.job and state.job.id, state.pending and state.pending.id):
        await _ask(instance, request)  # otherwise a keeper that was killed has taken it already
    return await with_work(
        instance, said.awaits_approval if instance.state.pending else said.accepted
    )


async def with_work(instance: Instance, answer: str) -> str:
    """An answer to whoever asks from inside DSH, and what the stop will end."""
    said = instance.context.words
    lines = words.work_lines(said, await work.survey(instance), quote=True)
    return (
        redact("\n".join([answer, said.will_end, *lines]), instance.context.secrets())
        if lines
        else answer
    )


async def _ask(instance: Instance, request: Pending) -> None:
    await planner.to_end(instance, request.action)
    if instance.connection:
        await instance.connection.mirror.complete()
    instance.report_damage()
    approvals.require_none_waits(instance.state)
    others = [
        f"- {session.title} ({session.id})"
        for session in instance.sessions.values()
        if session.id != request.session and drain.holds(session, time.time(), math.inf)
    ]
    if others and not request.force:
        lines = [instance.context.words.others_busy, *others[:_LISTED_SESSIONS]]
        raise ReboundError("sessions_busy", "\n".join(lines))
    if caller := instance.sessions.get(request.session):
        request = replace(request, title=caller.title, turn=caller.turn)
    instance.dispatch(events.Asked(request))
    if instance.state.pending:
        try:
            instance.save(durable=True)
        except ReboundError as error:
            instance.dispatch(events.Declined(request.id, Problem.of(error), tell=False))
            raise
