"""The phases `stop`, `start` and `verify`: from the old boot to a new one that is ready."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.dsh.process import listeners
from dsh_rebound.keeper import health, sighting
from dsh_rebound.keeper.instance import Instance
from dsh_rebound.mechanisms import in_place
from dsh_rebound.mechanisms.base import BootFailed, Mechanism, gone
from dsh_rebound.mechanisms.commands import run
from dsh_rebound.mechanisms.relaunch import Relaunch
from dsh_rebound.protocol.views import Note, Phase, Step
from dsh_rebound.restart import planner
from dsh_rebound.restart.journal import Job

_IN_FLIGHT_SECONDS = 2
"""How long a stop that a killed keeper had asked for may take to show."""
_NEXT = "See `dsh-rebound logs`, then try `start`, `start --safe` or `rollback`."


def enter(instance: Instance, job: Job, phase: Phase) -> None:
    if job.phase != phase:
        job.steps.append(Step(phase, time.time()))
        instance.poked.set()
        instance.touch()


def _commit(instance: Instance, job: Job, phase: Phase, mechanism: Mechanism) -> None:
    """If this can't be saved, nothing is stopped."""
    job.mechanism, job.attempts = mechanism.name, job.attempts + 1
    job.steps.append(Step(phase, time.time()))
    try:
        instance.save(durable=True)
    except ReboundError:
        if phase == "stop":
            job.steps.pop()
            raise
    instance.poked.set()
    instance.notify()


def _replaced(instance: Instance, job: Job) -> bool:
    return instance.state == "running" and instance.boot_at != job.old_boot


async def stop(instance: Instance, job: Job) -> None:
    if job.committed and await instance.changed.until(lambda: not instance.up, _IN_FLIGHT_SECONDS):
        return
    mechanism = await planner.for_stop(instance)
    _commit(instance, job, "stop", mechanism)
    pid, grace = instance.journal.pid, instance.context.settings().restart.stop_grace_seconds
    await mechanism.stop()
    if pid:
        await gone(pid, grace)
    if not await instance.changed.until(lambda: not instance.up, grace):
        raise ReboundError("manager_failed", f"DSH still runs after a stop by {mechanism.name}.")


async def replace(instance: Instance, job: Job, offered: dict[str, str]) -> None:
    settings = instance.context.settings().restart
    try:
        async with asyncio.timeout(settings.stop_grace_seconds + settings.boot_timeout_seconds):
            failure = await _first_attempt(instance, job, offered)
        while failure:
            await _check_room(instance)
            if job.attempts >= settings.start_attempts:
                raise failure
            try:
                mechanism = await planner.for_start(instance, offered)
            except ReboundError:
                raise failure from None
            async with asyncio.timeout(settings.boot_timeout_seconds):
                failure = await _attempt(instance, job, mechanism, "start", mechanism.start)
    except TimeoutError:
        message = f"DSH was not ready after {settings.boot_timeout_seconds:g} s. {_NEXT}"
        raise ReboundError("boot_timeout", message) from None
    except BootFailed as error:
        error.message += f" {_NEXT}"
        raise
    enter(instance, job, "verify")
    owner = instance.journal.owner
    for command in owner.tidy if owner and job.mechanism == owner.name else ():
        with suppress(ReboundError):
            await run(command, owner.env if owner else None)


async def _first_attempt(
    instance: Instance, job: Job, offered: dict[str, str]
) -> BootFailed | None:
    if job.committed:  # by a keeper that was killed

        def moved() -> bool:
            return instance.state != "running" or _replaced(instance, job)

        if await instance.changed.until(moved, _IN_FLIGHT_SECONDS):
            job.attempts = min(job.attempts, 1) - 1  # its attempt may never have been made
            mechanism = planner.build(instance, job.mechanism or "relaunch")
            return await _attempt(instance, job, mechanism, None, None)
    if _replaced(instance, job):
        return None  # somebody else did it meanwhile
    if job.action == "start":
        await _check_room(instance)
        mechanism = await planner.for_start(instance, offered)
        return await _attempt(instance, job, mechanism, "start", mechanism.start)
    mechanism = await planner.for_restart(instance)
    try:
        return await _attempt(instance, job, mechanism, "stop", mechanism.restart)
    except ReboundError as error:
        bridge = instance.bridge if instance.boot_at == job.old_boot else None
        unpinned = instance.context.settings().restart.mechanism == "auto"
        if (
            mechanism.name != "systemd"
            or error.code != "manager_failed"
            or not (bridge and unpinned)
        ):
            raise
        job.notes.append(Note("other", f"Restarted in place instead: {error.message}"))
        job.attempts -= 1
        mechanism = planner.build(instance, in_place.NAMES[not bridge.hello.execve])
        return await _attempt(instance, job, mechanism, "stop", mechanism.restart)


async def _attempt(
    instance: Instance,
    job: Job,
    mechanism: Mechanism,
    phase: Phase | None,
    act: Callable[[], Awaitable[None]] | None,
) -> BootFailed | None:
    """None once the new boot is ready."""

    async def act_and_watch() -> None:
        if act:
            await act()
            if isinstance(mechanism, Relaunch):
                instance.exit = mechanism.exit
                if instance.journal.started:
                    instance.journal.started.output = [str(instance.log)]
        await mechanism.failure()

    if phase:
        _commit(instance, job, phase, mechanism)
    job.notes += [note for note in mechanism.notes if note not in job.notes]
    old = instance.listener
    watch = instance.context.spawn(act_and_watch())
    watch.add_done_callback(lambda _: instance.changed.fire())
    try:
        while not _replaced(instance, job):
            if watch.done():
                watch.result()
            if not instance.up and job.phase == "stop":
                enter(instance, job, "start")
            elif instance.up and (job.phase == "start" or instance.listener is not old):
                enter(instance, job, "verify")
            await instance.changed.wait()
    except BootFailed as failure:
        await instance.look()
        if failure.exit_code is None and mechanism.name in in_place.NAMES:
            failure.exit_code = health.exit_code(instance)
        return None if _replaced(instance, job) else failure
    finally:
        watch.cancel()
    return None


async def _check_room(instance: Instance) -> None:
    """Say why DSH can't start, if another program has its port or another DSH its home."""
    address, started = instance.address, instance.journal.started
    if not started:
        return
    if await sighting.listening(address):
        listener = await asyncio.to_thread(listeners.behind, address)
        if not (listener and listener.launch):
            who = sighting.not_dsh(address, listener).message
            raise ReboundError("port_taken", f"{who} Free the port, then start DSH.")
    elif not instance.journal.owner and (
        other := await asyncio.to_thread(listeners.sharing_home, Path(started.home))
    ):
        message = (
            f"A DSH (process {other.pid}) already runs on {started.home}. No second is started."
        )
        raise ReboundError("busy", message)
