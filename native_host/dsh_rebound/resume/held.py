"""A person's say over automatic recovery: resuming what was held, dismissing it, and pausing."""

import time

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.instance.instance import Instance
from dsh_rebound.protocol import requests
from dsh_rebound.protocol.views import Done, Pause, Reason
from dsh_rebound.resume import delivery

_STILL_PAUSED = "Automatic recovery stays paused for all conversations."


def reason(instance: Instance, session: str) -> Reason | None:
    """Why a pending resume waits for a person. So does one that is due within a pause."""
    pending = instance.conversations.resumes[session]
    paused = pending.due and instance.conversations.paused(session, pending.due)
    return pending.held or ("paused" if paused else None)


def _chosen(instance: Instance, request: requests.Resume) -> list[str]:
    resumes = instance.conversations.resumes
    waiting = [session for session, each in resumes.items() if each.held or each.due]
    if request.session:
        return [session for session in waiting if session == request.session]
    return [session for session in waiting if request.everything or reason(instance, session)]


def _end_pauses(instance: Instance, request: requests.Resume, chosen: list[str]) -> str:
    """A conversation's own pause ends when it is resumed. Says what became of the pause of all."""
    conversations, everything = instance.conversations, request.everything and not request.session
    all_paused = conversations.paused("", time.time())
    own = {*chosen, request.session} - {""}
    conversations.pauses = [p for p in conversations.pauses if not (everything or p.session in own)]
    if not all_paused:
        return ""
    return "The pause has ended." if everything else _STILL_PAUSED


async def resume(instance: Instance, request: requests.Resume) -> Done:
    resumes, pauses = instance.conversations.resumes, instance.conversations.pauses
    chosen, connection = _chosen(instance, request), instance.connection
    if request.session and not chosen and all(p.session != request.session for p in pauses):
        raise ReboundError("not_found", "That conversation does not wait to be resumed.")
    instance.notify_and_save()
    if request.dismiss:
        for session in chosen:
            del resumes[session]
        return Done(sessions=chosen)
    if not chosen:
        return Done(_end_pauses(instance, request, chosen))
    if not connection:
        problem = instance.state.problem
        down = ReboundError("not_running", "DSH is not running. Start it first.")
        raise problem.error() if problem else down
    message = _end_pauses(instance, request, chosen)
    for session in chosen:
        resumes[session].due = None
    woken = await delivery.deliver(instance, connection, chosen, asked=True)
    stuck = [resumes[s] for s in chosen if s in resumes and resumes[s].held == "undeliverable"]
    if stuck:
        raise ReboundError("dsh_error", f"{len(stuck)} could not be resumed: {stuck[0].detail}")
    return Done(message, woken)


def pause(instance: Instance, request: requests.Pause) -> Done:
    conversations, session = instance.conversations, request.session
    pauses = conversations.pauses
    known = (*instance.sessions, *conversations.resumes, *(each.session for each in pauses))
    if session and session not in known:
        raise ReboundError("not_found", "No loaded conversation has that ID.")
    everything = request.off and not session
    conversations.pauses = [p for p in pauses if p.session != session and not everything]
    if not request.off:
        until = time.time() + request.seconds if request.seconds else None
        conversations.pauses.append(Pause(session, instance.title(session), until))
    instance.save()
    instance.notify()
    return Done(_STILL_PAUSED if request.off and conversations.paused("", time.time()) else "")
