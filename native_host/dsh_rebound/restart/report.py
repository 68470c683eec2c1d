"""Explaining a DSH that does not come up, and the repairs that a person can choose."""

import asyncio
import platform
import time

from dsh_rebound import __version__
from dsh_rebound.instance import logs
from dsh_rebound.instance.instance import Instance
from dsh_rebound.mechanisms.output import BEGINS
from dsh_rebound.protocol.verdict import Diagnosis
from dsh_rebound.protocol.views import Done, Note, Report
from dsh_rebound.rehearsal.rehearser import Rehearser
from dsh_rebound.repair.diagnosis import diagnose
from dsh_rebound.repair.repairs import Repairs
from dsh_rebound.restart import gate

_REPORTED_LINES = 60


def _repairs(rehearser: Rehearser) -> Repairs:
    return Repairs(rehearser.launch, rehearser.folder)


async def _last_boot(instance: Instance) -> str:
    _, begins, log = (await logs.page(instance, None)).text.rpartition(BEGINS)
    return log.partition("\n")[2] if begins else log


async def _diagnose(instance: Instance, log: str) -> Diagnosis | None:
    if not (rehearser := instance.rehearser()):
        return None
    return await asyncio.to_thread(lambda: diagnose(log, rehearser.launch, rehearser.last_change))


async def _diagnosis(instance: Instance, log: str) -> Diagnosis | None:
    """Only while DSH is down by a fault: a healthy boot may print anything."""
    last = instance.history.last
    broken = instance.state.condition != "running" and last and last.error
    return await _diagnose(instance, log) if broken else None


async def explain(instance: Instance) -> Report:
    log, rehearser = await _last_boot(instance), instance.rehearser()
    diagnosis, last = await _diagnosis(instance, log), instance.history.last
    verdict = rehearser.status.verdict if rehearser else None
    rollback = await asyncio.to_thread(_repairs(rehearser).rollback_preview) if rehearser else None

    lines = [
        f"dsh-rebound {__version__} on {platform.platform()}",
        f"State: {instance.state.status}",
    ]
    if last:
        result = f"{last.error.code}: {last.error.message}" if last.error else "ok"
        lines.append(f"Last {last.action} ({time.ctime(last.began)}, {last.mechanism}): {result}")
        lines.append(f"Phases: {', '.join(step.phase for step in last.steps)}")
    if diagnosis:
        lines += [f"Blamed: {', '.join(diagnosis.blamed) or 'nothing'}", diagnosis.summary]
    lines += [f"{f.severity}: {f.describe()}" for f in verdict.findings] if verdict else []
    lines += ["", *log.splitlines()[-_REPORTED_LINES:]]
    return Report(diagnosis, verdict, rollback, "\n".join(lines))


async def blame(instance: Instance) -> str:
    """A sentence on why the boot failed, or nothing."""
    diagnosis = await _diagnose(instance, await _last_boot(instance))
    return diagnosis.summary if diagnosis else ""


async def enter_safe_mode(instance: Instance) -> Note:
    rehearser = gate.require_rehearser(instance)
    diagnosis, verdict = (
        await _diagnosis(instance, await _last_boot(instance)),
        rehearser.status.verdict,
    )
    fatal = (
        [f.plugin for f in verdict.findings if f.severity == "fatal" and f.plugin]
        if verdict
        else []
    )
    off = _repairs(rehearser).enter_safe_mode(fatal or (diagnosis.blamed if diagnosis else []))
    instance.notify()
    return Note(
        "safe_mode",
        f"Safe mode has switched off: {', '.join(off) or 'nothing'}. "
        "`dsh-rebound rollback --leave-safe-mode` switches them on again.",
    )


def repair(instance: Instance, how: str) -> Done:
    repairs, kept = _repairs(gate.require_rehearser(instance)), []
    try:
        if how == "rollback":
            repairs.rollback()
            then = "restart" if instance.state.up else "start"
            message = (
                f"Rolled back. Run `dsh-rebound {then}`. `rollback --undo` brings your edits back."
            )
        elif how == "undo-rollback":
            kept, message = repairs.undo_rollback(), "Your edits are back."
        else:
            kept, message = repairs.leave_safe_mode(), "Safe mode has ended."
    finally:
        instance.notify()
    return Done(f"{message} Other versions are kept in: {', '.join(kept)}" if kept else message)
