"""The work that a stop would end: background jobs, terminals, subagents and compactions."""

import asyncio
import time
from contextlib import suppress

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.dsh.api.adapter import PATIENCE_SECONDS
from dsh_rebound.instance.instance import Instance
from dsh_rebound.protocol.views import Work

_LISTED = 200
_SESSIONS_ASKED_FOR_TERMINALS = 50


def at_stake(instance: Instance) -> list[Work]:
    return [work for session in instance.sessions.values() for work in session.work()][:_LISTED]


async def survey(instance: Instance, *, fresh_seconds: float = 1) -> list[Work]:
    """DSH announces no terminals, so this asks for them, unless that has just been done."""
    connection = instance.connection
    if connection and instance.state.condition == "running" and await connection.mirror.complete():
        sessions = list(instance.sessions.values())[-_SESSIONS_ASKED_FOR_TERMINALS:]
        if abs(time.time() - connection.surveyed_at) >= fresh_seconds:
            with suppress(ReboundError, TimeoutError):
                async with asyncio.timeout(PATIENCE_SECONDS):
                    found = await asyncio.gather(
                        *(connection.api.terminals(s.id) for s in sessions)
                    )
                for session, terminals in zip(sessions, found, strict=True):
                    session.terminals = terminals
                connection.surveyed_at = time.time()
    return at_stake(instance)
