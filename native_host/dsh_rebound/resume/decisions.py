"""Recording what was decided about a conversation."""

import time

from dsh_rebound.base.redact import redact
from dsh_rebound.instance.conversations import PendingResume
from dsh_rebound.instance.instance import Instance
from dsh_rebound.protocol.views import Cause, Decision, Reason

_LONGEST_DETAIL = 300


def _shortened(instance: Instance, detail: str) -> str:
    return redact(detail[: 10 * _LONGEST_DETAIL], instance.context.secrets())[:_LONGEST_DETAIL]


def decide(
    instance: Instance,
    session: str,
    cause: Cause,
    reason: Reason,
    continued: bool,
    detail: str = "",
) -> None:
    title, detail = instance.title(session), _shortened(instance, detail)
    instance.history.decide(Decision(time.time(), session, title, cause, continued, reason, detail))
    instance.notify_and_save()


def schedule(instance: Instance, resume: PendingResume, due: float, detail: str) -> None:
    """Saved at once: the wait may well outlast this keeper."""
    resume.due, resume.detail = due, _shortened(instance, detail)
    instance.try_save()


def hold(
    instance: Instance, session: str, resume: PendingResume, reason: Reason, detail: str = ""
) -> None:
    """List the conversation for a person to resume."""
    if reason == "variables":
        detail = ", ".join(instance.process.lacking())
    elif resume.held == reason and not detail:
        detail = resume.detail  # it is held again at each new connection
    if resume.held != reason:
        decide(instance, session, resume.cause, reason, False, detail)
    resume.held, resume.detail, resume.due = reason, _shortened(instance, detail), None
