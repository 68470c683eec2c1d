"""Ending running turns just before a stop, so that DSH keeps their text in the chat."""

import asyncio
import logging
import time
from contextlib import suppress

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.dsh.api.adapter import PATIENCE_SECONDS
from dsh_rebound.dsh.api.session import Session
from dsh_rebound.instance.connection import DshConnection
from dsh_rebound.instance.instance import Instance

log = logging.getLogger(__name__)


async def save_and_end(instance: Instance) -> bool:
    """Whether any turn was running. Raises, before anything is touched, if the save fails."""
    connection = instance.connection
    if not connection or instance.state.condition != "running":
        instance.save(durable=True)
        return False
    first = running = _pend(instance, connection)
    with suppress(TimeoutError):
        async with asyncio.timeout(PATIENCE_SECONDS):
            while running:
                ended = await asyncio.gather(*(_end(instance, connection, s) for s in running))
                # A turn may have finished just now, and its queue begun the next.
                running = _pend(instance, connection) if all(ended) and _running(instance) else []
    await instance.probe_now()  # only if DSH has hung up meanwhile
    return bool(first)


def _running(instance: Instance) -> list[Session]:
    return [session for session in instance.sessions.values() if session.running]


def _pend(instance: Instance, connection: DshConnection) -> list[Session]:
    """The journal must say that a turn was running, and that it is we who end it."""
    running, by_bridge = _running(instance), connection.bridge and connection.bridge.ends_turns
    for session in running:
        instance.conversations.pend_ended_turn(session, time.time(), as_user=not by_bridge)
    instance.save(durable=True)
    return running


async def _end(instance: Instance, connection: DshConnection, session: Session) -> bool:
    """False if DSH fails us. The stop then goes ahead, and cuts the turn."""
    turn, bridge = session.turn, connection.bridge
    resume = instance.conversations.resumes[session.id]
    try:
        if bridge and bridge.ends_turns:
            if await bridge.end_turn(session.id, turn):
                resume.snapshot.stopped = True
                instance.try_save()
        elif session.running:
            await connection.api.cancel(session.id)
        else:
            resume.cancelled_turn = None  # it has ended otherwise, perhaps by the user's Stop
    except ReboundError as error:
        log.info("%s A turn could not be ended: %s", instance.address.url, error.message)
        return False
    return await instance.changed.until(lambda: not session.running or session.turn != turn)
