"""A person's say over automatic recovery: resuming what was held, dismissing it, and pausing."""

import time

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.instance.instance import Instance
from dsh_rebound.protocol import requests
from dsh_rebound.protocol.views import Done, Pause
from dsh_rebound.resume import delivery


async def resume(instance: Instance, request: requests.Resume) -> Done:
    conversations = instance.conversations
    resumes, pauses = conversations.resumes, conversations.pauses
    waiting = [session for session, each in resumes.items() if each.held or each.due]
    chosen = [session for session in waiting if request.session in ("", session)]
    if request.session and not chosen and all(p.session != request.session for p in pauses):
        raise ReboundError("not_found", "That conversation does not wait to be resumed.")
    instance.notify_and_save()
    if request.dismiss:
        for session in chosen:
            del resumes[session]
        return Done(sessions=chosen)
    conversations.pauses = [p for p in pauses if request.session not in ("", p.session)]
    if not chosen:
        return Done()
    if not instance.connection:
        problem = instance.state.problem
        down = ReboundError("not_running", "DSH is not running. Start it first.")
        raise problem.error() if problem else down
    for session in chosen:
        resumes[session].due = None
    woken = await delivery.deliver(instance, instance.connection, chosen, asked=True)
    stuck = [resumes[s] for s in chosen if s in resumes and resumes[s].held == "undeliverable"]
    if stuck:
        raise ReboundError("dsh_error", f"{len(stuck)} could not be resumed: {stuck[0].detail}")
    return Done(sessions=woken)


def pause(instance: Instance, request: requests.Pause) -> None:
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
