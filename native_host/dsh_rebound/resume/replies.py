"""Telling an agent what became of its request, whenever DSH is next there to take the message."""

import asyncio
import time
from contextlib import suppress

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.dsh.api.bridge import Notice
from dsh_rebound.dsh.api.errors import NoAnswer, SessionGone
from dsh_rebound.dsh.api.events import OUR_PREFIX, Heard
from dsh_rebound.instance.connection import DshConnection
from dsh_rebound.instance.conversations import Reply
from dsh_rebound.instance.instance import Instance
from dsh_rebound.recovery import interruption, policy

_RETRY_SECONDS = 1


async def run(instance: Instance, connection: DshConnection) -> None:
    replies = instance.conversations.replies
    await connection.settled.wait()

    def ready() -> bool:
        job = instance.state.job
        return bool(replies) and not (job and job.committed)

    while await instance.changed.until(ready):
        try:
            with suppress(SessionGone):
                await _send(instance, connection, replies[0])
        except NoAnswer:
            await asyncio.sleep(_RETRY_SECONDS)
        except ReboundError:
            return  # the next connection tries again
        else:
            del replies[0]
            instance.notify_and_save()


async def _send(instance: Instance, connection: DshConnection, reply: Reply) -> None:
    context, key = instance.context, f"{OUR_PREFIX}reply-{reply.request}"
    tail = await connection.api.tail(reply.session)
    heard = [event.message for event in tail.events if isinstance(event, Heard)]
    if any(m.key == key for m in (*heard, *tail.inbox["next-step"], *tail.inbox["next-turn"])):
        return
    ended = interruption.last_ending(tail.events)
    late = time.time() - reply.at > policy.limits(context.settings()).window_seconds
    # Otherwise it reads this when it is next woken.
    wake = bool(reply.problem) and not late and not (ended and ended.ending == "stopped")
    text = context.words.reply(reply.action, reply.problem)
    if connection.bridge:
        details = [reply.problem.message] if reply.problem else []
        notice = Notice(key, text, "\n".join([text, *details]))
        await connection.bridge.deliver(reply.session, notice, wake=wake)
    elif wake:  # an error may quote a plugin, so it is not sent as the user's words
        await connection.api.say(reply.session, key, text)
