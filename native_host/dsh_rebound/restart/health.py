"""Finding out how a boot turned out: a lasting one is remembered, and a dead one is examined."""

import asyncio
from contextlib import suppress

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.dsh.api.errors import NoAnswer
from dsh_rebound.instance.connection import DshConnection
from dsh_rebound.instance.instance import Instance
from dsh_rebound.instance.machine import actions, events

_PAGES_FIRST_SECONDS = 0.5
"""The pages and the resumed turns need the processor before our own questions do."""


async def take_stock(instance: Instance) -> None:
    boot_at = instance.state.boot_at

    def over() -> bool:
        return not instance.state.serving or instance.state.boot_at != boot_at

    if instance.state.job and await instance.changed.until(over, _PAGES_FIRST_SECONDS):
        return
    if rehearser := instance.rehearser():
        await rehearser.take_stock()
    if not over():
        await instance.process.find_owner(instance.address)


async def mark_good(instance: Instance, began: float) -> None:
    if rehearser := instance.rehearser():
        with suppress(ReboundError):
            await rehearser.mark_good(began)


async def catch_up(instance: Instance) -> None:
    """Rehearse an edit that was made while no keeper watched."""
    await instance.context.started()
    if instance.state.up and not instance.state.job and (rehearser := instance.rehearser()):
        await rehearser.catch_up()


async def inspect_end(instance: Instance, end: actions.InspectEnd) -> events.EndInspected:
    code, rehearser = instance.process.exit_code(instance.address.port), instance.rehearser()
    change = await asyncio.to_thread(lambda: rehearser.last_change if rehearser else None)
    return events.EndInspected(end.boot_at, end.ended_at, code, change.at if change else None)


async def list_plugins(instance: Instance, connection: DshConnection) -> None:
    """Once for each connection. The state machine compares the list with the last boot's."""
    if not connection.plugins_listed:
        with suppress(NoAnswer):
            active = await (connection.bridge or connection.api).active_plugins()
            if instance.connection is connection and not connection.plugins_listed:
                connection.plugins_listed = True
                instance.dispatch(events.PluginsListed(active))


async def list_plugins_soon(instance: Instance, connection: DshConnection) -> None:
    await connection.settled.wait()
    await asyncio.sleep(_PAGES_FIRST_SECONDS)
    await list_plugins(instance, connection)
