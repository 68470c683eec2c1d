"""From the old boot to the new one: the actions that use a mechanism."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress

from dsh_rebound.base.errors import BootFailed, ReboundError
from dsh_rebound.instance import probe
from dsh_rebound.instance.instance import Instance
from dsh_rebound.instance.machine import events, jobs
from dsh_rebound.instance.machine.state import Job
from dsh_rebound.instance.tracker import identity_of
from dsh_rebound.mechanisms import in_place
from dsh_rebound.mechanisms.base import Mechanism
from dsh_rebound.mechanisms.choice import Choice
from dsh_rebound.protocol.views import Note, Problem
from dsh_rebound.restart import gate, planner, report, turns

log = logging.getLogger(__name__)

_IN_FLIGHT_SECONDS = 2
"""How long a stop that a killed keeper had asked for may take to show."""
_POLL_SECONDS = 0.05


async def lock_home(instance: Instance) -> None:
    if home := instance.process.home:
        await instance.home_lock.take(home)


def cleared(instance: Instance, chosen: Choice) -> events.Cleared:
    log.info("%s The mechanism is %s. %s", instance.address.url, chosen.name, chosen.evidence)
    return events.Cleared(chosen.name)


async def stop(instance: Instance, job: Job) -> events.Stopped:
    def ended() -> bool:
        return not planner.old_boot_serves(instance, job)

    if not ended():
        await turns.save_and_end(instance)
    if not ended():
        await planner.build(instance, job).stop()
    if not await instance.changed.until(
        ended, instance.context.settings().restart.stop_grace_seconds
    ):
        raise ReboundError("manager_failed", f"DSH still runs after a stop by {job.mechanism}.")
    return events.Stopped()


async def restart(instance: Instance, job: Job, *, again: bool) -> events.JobResult:
    if planner.old_boot_serves(instance, job):
        ended_turns = await turns.save_and_end(instance)
        if (ended_turns or again) and not await gate.still_holds(instance, job):
            await gate.rehearse(instance, job)  # raises if DSH would no longer come back
    if not planner.old_boot_serves(instance, job):
        return await await_boot(instance, job)
    mechanism = planner.build(instance, job)
    try:
        return await _attempt(
            instance, mechanism, mechanism.restart_again if again else mechanism.restart
        )
    except ReboundError as error:
        bridge = instance.bridge if planner.old_boot_serves(instance, job) else None
        refused = mechanism.name == "systemd" and error.code == "manager_failed"
        if not (refused and bridge and instance.context.settings().restart.mechanism == "auto"):
            raise
        note = Note("other", f"Restarted in place instead: {error.message}")
        instance.dispatch(events.Noted([note]))
        return cleared(instance, Choice(in_place.NAMES[not bridge.hello.execve], note.message))


async def reconsider(instance: Instance, job: Job) -> events.JobResult:
    await lock_home(instance)
    if await instance.changed.until(
        lambda: not planner.old_boot_serves(instance, job), _IN_FLIGHT_SECONDS
    ):
        return events.Stopped() if job.action == "stop" else await await_boot(instance, job)
    return cleared(instance, await planner.to_end(instance, job.action))


async def make_room(instance: Instance, after: events.AttemptFailed | None) -> events.JobResult:
    await lock_home(instance)
    await _outlast_other_dsh(instance)
    await _require_free_port(instance)
    try:
        chosen, notes = await planner.to_start(instance)
    except ReboundError:
        if not after:
            raise
        return await explain(instance, after.problem, after.exit_code)
    instance.dispatch(events.Noted(notes))
    return cleared(instance, chosen)


async def start(instance: Instance, job: Job) -> events.JobResult:
    mechanism = planner.build(instance, job)
    with suppress(ReboundError):  # a DSH that is down loses nothing if the disk is full
        instance.save(durable=True)
    return await _attempt(instance, mechanism, mechanism.start)


async def await_boot(instance: Instance, job: Job) -> events.JobResult:
    await lock_home(instance)
    return await _attempt(instance, planner.build(instance, job), None)


async def _attempt(
    instance: Instance, mechanism: Mechanism, act: Callable[[], Awaitable[None]] | None
) -> events.AttemptFailed:
    """Returns only if the boot fails. Once it is ready, the state machine cancels this."""
    instance.dispatch(events.Noted(list(mechanism.notes)))
    try:
        if act:
            await act()
        if mechanism.exit:
            instance.process.launched(mechanism.exit)
        await mechanism.failure()
    except BootFailed as failure:
        await instance.probe_now()
        code = failure.exit_code
        if code is None and mechanism.name in in_place.NAMES:
            code = instance.process.exit_code(instance.address.port)
        return events.AttemptFailed(Problem.of(failure), code)


async def explain(instance: Instance, problem: Problem, exit_code: int | None) -> events.Failed:
    await _require_free_port(instance)
    message = f"{problem.message} {jobs.NEXT_STEP}"
    with suppress(ReboundError, OSError):
        message += f"\n{await report.blame(instance)}".rstrip()
    return events.Failed(Problem(problem.code, message), exit_code)


async def _outlast_other_dsh(instance: Instance) -> None:
    """A DSH on the home may be the old one leaving, or the one that we want, still booting."""
    process, system = instance.process, instance.context.system
    while process.home and process.started and (other := await system.dsh_on(process.home)):
        pid, launch = other
        ours = (process.started.command.port, str(instance.address.port))
        same = launch.command.profile == process.started.command.profile
        if pid != process.pid and not (same and launch.command.port in ours):
            raise ReboundError(
                "busy",
                f"A DSH (process {pid.number}) already runs on {process.home}. "
                "No second is started.",
            )
        while system.alive(pid):
            await asyncio.sleep(_POLL_SECONDS)
        if process.owner:
            return  # a manager may keep starting one that dies, and never runs two


async def _require_free_port(instance: Instance) -> None:
    address, system = instance.address, instance.context.system
    if not instance.process.started or not await system.listening(address):
        return
    listener = await system.behind(address)
    if listener and listener.launch:
        if identity_of(listener) != instance.process.identity:
            raise probe.taken_by_another(address, listener)
    elif listener or await system.listening(address):
        who = probe.not_dsh(address, listener).message
        raise ReboundError("port_taken", f"{who} Free the port, then start DSH.")
