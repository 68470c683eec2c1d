"""Connects each instance to the packages that carry out its actions and serve its connection."""

from collections.abc import Awaitable, Callable

from dsh_rebound.instance.connection import DshConnection
from dsh_rebound.instance.instance import Instance
from dsh_rebound.instance.machine import actions, events
from dsh_rebound.keeper import agent_calls
from dsh_rebound.restart import health, phases
from dsh_rebound.resume import delivery, replies, variables
from dsh_rebound.resume.auto_continue import AutoContinuer


class Performer:
    def __init__(
        self,
        meet_newcomer: Callable[[Instance], Awaitable[None]],
        gather_home: Callable[[Instance], None],
    ) -> None:
        self._meet_newcomer, self._gather_home = meet_newcomer, gather_home

    async def perform(self, instance: Instance, action: actions.Action) -> events.Event | None:
        match action:
            case actions.JobAction():
                return await phases.perform(instance, action)
            case actions.InspectEnd():
                return await health.inspect_end(instance, action)
            case actions.TakeStock():
                await health.take_stock(instance)
            case actions.MarkGood():
                await health.mark_good(instance, action.began)
                await health.catch_up(instance)
            case actions.DeliverPending():
                await delivery.after_failed_stop(instance)
            case actions.MeetNewcomer():
                await self._meet_newcomer(instance)
        return None

    async def attend(self, instance: Instance, connection: DshConnection) -> None:
        self._gather_home(instance)
        variables.on_connect(instance)
        continuer = AutoContinuer(instance, connection)
        tasks = [
            instance.spawn(delivery.after_connecting(instance, connection)),
            instance.spawn(continuer.run()),
            instance.spawn(replies.run(instance, connection)),
            instance.spawn(agent_calls.serve(instance, connection)),
            instance.spawn(agent_calls.keep_prompt_section(instance, connection)),
            instance.spawn(health.list_plugins_soon(instance, connection)),
        ]
        try:
            await connection.mirror.run(continuer, instance.fault)
        finally:
            for task in tasks:
                task.cancel()
