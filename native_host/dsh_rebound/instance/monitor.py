"""Watching an instance: probing it until it answers, then staying connected until it hangs up."""

import asyncio
import time
from contextlib import suppress

from msgspec.structs import replace

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.dsh.api.adapter import PATIENCE_SECONDS
from dsh_rebound.dsh.api.errors import NoAnswer
from dsh_rebound.instance.connection import DshConnection
from dsh_rebound.instance.instance import Instance
from dsh_rebound.instance.machine.events import Probed
from dsh_rebound.instance.probe import Prober
from dsh_rebound.protocol.views import Problem

FROZEN_SECONDS = 5
"""A DSH that is only busy should keep its terminal and its running turns."""
_HEARTBEAT_SECONDS = 10
_EAGER_SECONDS = 20


async def watch(instance: Instance) -> None:
    prober, since = Prober(instance), time.time()
    unusable: tuple[Probed, ReboundError] | None = None
    while True:
        instance.begin_probe()
        before = instance.state
        try:
            result, connection = await prober.probe()
        except Exception as fault:
            instance.fault(fault)
            result = Probed(before.condition or "stopped", before.marks, before.problem)
            connection = None
        if connection and unusable and unusable[0].marks.same_boot(result.marks) is not False:
            connection.feed.close()
            result = replace(result, problem=Problem.of(unusable[1]), connected=False)
            connection = None
        if result.condition == "stopped":
            unusable = None
        instance.end_probe(result, connection)
        if result.condition != before.condition:
            since = time.time()
        if not connection:
            await _rest(instance, time.time() - since)
        elif error := await _stay_connected(instance, connection):
            unusable = result, error


async def _stay_connected(instance: Instance, connection: DshConnection) -> ReboundError | None:
    """Gives an error if connecting to this boot again would end in the same way."""
    heartbeat = instance.spawn(_heartbeat(instance, connection))
    try:
        await instance.performer.attend(instance, connection)
    except ReboundError as error:
        failure: ReboundError | None = error
    except Exception as fault:
        failure = instance.fault(fault)
    else:
        failure = None
    finally:
        heartbeat.cancel()
        connection.feed.close()
    instance.disconnect()
    return failure


async def _rest(instance: Instance, in_this_state: float) -> None:
    """Wait for the next probe: briefly in a restart, and long when nothing is expected."""
    state, listener = instance.state, instance.process.listener
    steady = state.condition == "running"
    if (state.job and state.job.committed) or (in_this_state < _EAGER_SECONDS and not steady):
        # DSH opens its port well before it is ready, so only the last stretch needs fine steps.
        last_stretch = state.condition == "starting" and in_this_state < 2
        pause = 0.01 + max(in_this_state, 0) / 50 if last_stretch else 0.06
    else:
        pause = 1 if instance.address.loopback else _HEARTBEAT_SECONDS
    system = instance.context.system
    for _ in range(_HEARTBEAT_SECONDS):
        with suppress(TimeoutError):
            async with asyncio.timeout(pause):
                await instance.probe_requested.wait()
            return
        # With no login there is no connection to lose, so the process is what we watch.
        if not (steady and listener and listener.launch and system.still_listens(listener)):
            return


async def _heartbeat(instance: Instance, connection: DshConnection) -> None:
    while True:
        if instance.state.condition == "running":
            await instance.changed.until(
                lambda: instance.state.condition != "running", _HEARTBEAT_SECONDS
            )
        else:
            await asyncio.sleep(0.1)  # the last question is still open, so a thaw shows at once
        await check(instance, connection, FROZEN_SECONDS)
        if any(session.running for session in instance.sessions.values()):
            instance.try_save()  # for the half-written answers, and the time last seen


async def check(
    instance: Instance,
    connection: DshConnection,
    seconds: float = PATIENCE_SECONDS,
    *,
    thorough: bool = False,
) -> bool:
    """Whether DSH answers in that time. `thorough` also notices a bridge that has gone."""
    answers = await connection.feed.answers(seconds)
    if answers and (thorough or not connection.bridge):
        with suppress(NoAnswer):
            await connection.find_bridge()
    if instance.connection is connection:
        if answers and instance.state.condition != "running":
            connection.mirror.forget_silence()
        marks = instance.state.marks
        if connection.bridge:
            marks = replace(marks, bridge=connection.bridge.hello.boot_id)
        instance.dispatch(Probed("running" if answers else "unresponsive", marks, connected=True))
        instance.notify()
    return answers
