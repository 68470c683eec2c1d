"""Whether a boot turned out well: one that lasts is remembered, one that dies is reported."""

import asyncio
import time
import uuid
from contextlib import suppress

import msgspec

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.dsh.bridge import Bridge
from dsh_rebound.keeper import sighting
from dsh_rebound.keeper.context import Context
from dsh_rebound.keeper.instance import Contact, Instance, Probation
from dsh_rebound.mechanisms.base import BootFailed
from dsh_rebound.protocol.views import Note, Outcome, Problem
from dsh_rebound.rehearsal.rehearser import Rehearser
from dsh_rebound.rehearsal.trials.events import Patience
from dsh_rebound.repair.repairs import Repairs
from dsh_rebound.restart.planner import last_launch

PROBATION_SECONDS = 30
_COMEBACK_SECONDS = 1.5
_ASKED_TO_STOP = (0, 129, 130, 143)
_CALM_SECONDS = 0.5


def failed(instance: Instance) -> bool:
    """Whether DSH is down by a fault rather than by someone's wish."""
    last = instance.history.last
    if instance.journal.job or not last or not last.error:
        return False
    fatal = last.error.code in ("boot_failed", "boot_timeout", "port_taken")
    return fatal and last.began + last.seconds >= instance.boot_at


def look_after(instance: Instance, bridge: Bridge | None) -> None:
    """Put a boot on probation, once."""
    if not instance.probation or instance.probation.boot_at != instance.boot_at:
        witness = bridge or instance.listener
        instance.probation = Probation(instance.boot_at, witness.began if witness else time.time())
        instance.context.spawn(_probation(instance, instance.probation))


async def pass_probation(instance: Instance) -> None:
    """The boot has lasted, or is ended by something other than the profile it began with."""
    probation = instance.probation
    if probation and not probation.passed and (rehearser := rehearser_of(instance)):
        probation.passed = True
        with suppress(ReboundError):
            await rehearser.mark_good(probation.began)


def rehearser_of(instance: Instance) -> Rehearser | None:
    """None for a DSH whose files are not on this machine."""
    launch, _ = last_launch(instance, {})
    if launch:
        instance.context.secrets.include(launch)
    if launch and instance.rehearser:
        if instance.rehearser.launch != launch:
            instance.rehearser.launch = launch
    elif launch:
        context, folder = instance.context, instance.folder / "rehearsal"
        settings = context.settings
        instance.rehearser = Rehearser(
            launch, folder, lambda: settings().rehearsal, instance.notify, Repairs
        )
        instance.tasks.append(context.spawn(_watch(context, instance.rehearser)))
    if instance.rehearser:
        boot_seconds = instance.context.settings().restart.boot_timeout_seconds
        instance.rehearser.patience = Patience(boot_seconds=boot_seconds)
    return instance.rehearser if launch else None


async def _watch(context: Context, rehearser: Rehearser) -> None:
    await context.started()
    await rehearser.watch()


def require_rehearser(instance: Instance) -> Rehearser:
    if rehearser := rehearser_of(instance):
        return rehearser
    raise ReboundError("cannot_rehearse", "The files of this DSH are not on this machine.")


async def _probation(instance: Instance, probation: Probation) -> None:
    def over() -> bool:
        return instance.probation is not probation or not instance.up

    # Asking managers takes a core that the page and the resumed turns need just now.
    if instance.journal.job and await instance.changed.until(over, _CALM_SECONDS):
        return
    if rehearser := rehearser_of(instance):
        await rehearser.take_stock()
    await sighting.owner_of(instance)
    if not await instance.changed.until(over, probation.began + PROBATION_SECONDS - time.time()):
        await pass_probation(instance)
        await instance.context.started()
        if rehearser and not instance.journal.job:
            await rehearser.catch_up()


async def compare_plugins(instance: Instance, contact: Contact) -> None:
    """Note, on the restart that began this boot, the plugins that were active only before it."""
    async with contact.listing:
        if contact.listed:
            return
        before, now = instance.plugins, await (contact.bridge or contact.api).active_plugins()
        instance.plugins, contact.listed = now, True
    job, last, boot = instance.journal.job, instance.history.last, instance.journal.boot
    if lost := sorted(set(before) - set(now)):
        note = Note("plugins_lost", f"Active before, but not now: {', '.join(lost)}."[:2000])
        if job and job.committed:
            job.notes.append(note)
        elif last and boot and last.boot_id == boot.id:
            instance.history.add(msgspec.structs.replace(last, notes=[*last.notes, note]))
            instance.notify()


def exit_code(instance: Instance) -> int | None:
    """Of the DSH that has just ended, from its launcher or its bridge."""
    if instance.exit and instance.exit.done():
        return instance.exit.result()
    if record := instance.bridge_record():
        # A bridge that wrote no exit code had no chance to: DSH was killed.
        return 137 if record.exit_code is None else record.exit_code
    return None


async def explain_end(instance: Instance) -> None:
    """DSH went away and we had not asked. Unless it was told to or comes back, that is a fault."""
    probation, ended, journal = instance.probation, time.time(), instance.journal
    if journal.job and journal.job.committed:
        return
    if await instance.changed.until(lambda: instance.up, _COMEBACK_SECONDS) or journal.job:
        return
    code, last, rehearser = exit_code(instance), instance.history.last, instance.rehearser
    change = await asyncio.to_thread(lambda: rehearser and rehearser.last_change)
    edited = bool(change and probation and change.at > probation.began)
    if edited or code in _ASKED_TO_STOP:
        await pass_probation(instance)
    instance.probation = None
    ours = last and last.ok and last.boot_id and journal.boot and last.boot_id == journal.boot.id
    young = ours and not edited and ended - instance.boot_at < PROBATION_SECONDS
    # With no exit code, only the timing tells a crash from a Ctrl-C.
    suspicious = young or (change and ended - change.at < PROBATION_SECONDS)
    if instance.up or journal.job or code in _ASKED_TO_STOP or (code is None and not suspicious):
        return
    if last and young:
        error = BootFailed(f"DSH died {ended - instance.boot_at:.0f} s after it had started", code)
        outcome = msgspec.structs.replace(last, ok=False)
    else:
        error = BootFailed("DSH died by itself", code)
        outcome = Outcome(id=uuid.uuid4().hex, action="crash", ok=False, began=ended)
    outcome.error, outcome.exit_code = Problem.of(error), code
    instance.history.add(outcome)
    instance.state = "failed"
    instance.notify()
