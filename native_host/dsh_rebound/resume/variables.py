"""Holding resumes while DSH lacks variables that it had, so that none is spent on an error."""

import time

from dsh_rebound.instance.conversations import PendingResume
from dsh_rebound.instance.instance import Instance


def wanted_by(instance: Instance, resume: PendingResume) -> list[str]:
    """The variables that its turn had and DSH now lacks. A later turn did without them."""
    started = instance.process.started
    if not started or resume.snapshot.at > started.lacking_since:
        return []
    return instance.process.lacking()


def on_connect(instance: Instance) -> None:
    """Release what was held for variables that DSH has again."""
    resumes, state, now = instance.conversations.resumes.values(), instance.state, time.time()
    for resume in resumes:
        if resume.held == "variables" and not wanted_by(instance, resume):
            resume.held, resume.detail = None, ""
            resume.snapshot.at = now  # the wait does not count against the policy's window
            resume.due = None if resume.cause == "restart" else now
    ours = state.job or (state.last and state.boot and state.last.boot_id == state.boot.id)
    if not ours and not any(wanted_by(instance, resume) for resume in resumes):
        instance.process.forget_lacking()  # a person has started it as they want it
