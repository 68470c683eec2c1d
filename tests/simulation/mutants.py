"""Safeguards that can be taken out, to show that the simulation notices their absence."""

from contextlib import suppress
from unittest.mock import AsyncMock, patch

from dsh_rebound.dsh.api.errors import DshTimedOut, SessionGone
from dsh_rebound.instance.home_lock import HomeLock
from dsh_rebound.instance.machine import boots, events, jobs
from dsh_rebound.keeper.registry import Registry
from dsh_rebound.restart import drain, gate, planner
from dsh_rebound.resume import delivery


def _by_port():
    return patch.object(Registry, "_of_home", AsyncMock(return_value=None))


def _stop_any_boot():
    advance = jobs._advance_stop
    yield patch.object(jobs, "_advance_stop", lambda draft, _: advance(draft, draft.state.up))
    yield patch.object(planner, "old_boot_serves", lambda instance, _: instance.state.up)


def _drain_ends_at_a_stall():
    wait = drain.wait

    async def impatient(instance, job):
        waiting = instance.context.spawn(wait(instance, job))
        waiting.add_done_callback(lambda _: instance.changed.fire())
        try:
            await instance.changed.until(
                lambda: waiting.done() or instance.state.condition != "running"
            )
        finally:
            waiting.cancel()
        return events.Drained()

    yield patch.object(drain, "wait", impatient)


def _time_out_is_dropped():
    async def once(work):
        with suppress(DshTimedOut):
            return await work()
        raise SessionGone("")

    yield patch.object(delivery, "patiently", once)


MUTANTS = {
    "boot-naming": lambda: [patch.object(boots, "name_current_boot", lambda _: None)],
    "last-gate": lambda: [patch.object(gate, "still_holds", AsyncMock(return_value=True))],
    "home-identity": lambda: [_by_port(), patch.object(Registry, "_gather_home", lambda *_: None)],
    "home-lock": lambda: [_by_port(), patch.object(HomeLock, "try_take", lambda *_: True)],
    "job-names-boot": _stop_any_boot,
    "patient-drain": _drain_ends_at_a_stall,
    "resume-retry": _time_out_is_dropped,
}
