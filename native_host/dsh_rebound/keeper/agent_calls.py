"""Answering the tools and slash commands that the bridge offers inside DSH."""

import asyncio
import time
from contextlib import suppress
from functools import partial

import msgspec

from dsh_rebound.base.errors import ReboundError, our_fault
from dsh_rebound.base.redact import redact, redact_fields
from dsh_rebound.dsh.api.bridge import Bridge, Call
from dsh_rebound.dsh.api.errors import DshRefused, NoAnswer
from dsh_rebound.dsh.api.retry import patiently
from dsh_rebound.instance.connection import DshConnection
from dsh_rebound.instance.instance import Instance
from dsh_rebound.instance.machine import events
from dsh_rebound.instance.machine.state import Job
from dsh_rebound.keeper import overview
from dsh_rebound.protocol import tools
from dsh_rebound.protocol.views import Action, Pending
from dsh_rebound.restart import approvals, gate, planner

_LISTED_FINDINGS = 20
_RETRY_SECONDS = 0.2
_STATUS_FIELDS = (
    *("state", "boot_id", "mechanism", "evidence", "job", "pending", "running"),
    *("work", "last", "rehearsal", "safe_mode"),
)


async def serve(instance: Instance, connection: DshConnection) -> None:
    """Take calls from the bridge, whenever there is one."""
    while await instance.changed.until(lambda: connection.bridge):
        assert connection.bridge
        try:
            for call in await connection.bridge.calls(list(instance.answering)):
                instance.answering.add(call.id)
                instance.spawn(_answer(instance, connection.bridge, call))
        except (DshRefused, NoAnswer):
            await asyncio.sleep(_RETRY_SECONDS)
            with suppress(NoAnswer):
                await connection.find_bridge()
                instance.notify()


async def keep_prompt_section(instance: Instance, connection: DshConnection) -> None:
    """Keep the faults of the latest rehearsal in the system prompt."""
    while True:
        rehearser = instance.rehearser() if connection.bridge else None
        status = rehearser.status if rehearser else None
        # While a change is being rehearsed, the last diagnostics stand.
        if connection.bridge and status and (status.verdict or not status.queue):
            findings = status.verdict.findings[:_LISTED_FINDINGS] if status.verdict else []
            lines = [f"- {finding.severity}: {finding.describe()}" for finding in findings]
            text = "\n".join([instance.context.words.broken_plugins, *lines]) if lines else ""
            text = redact(text, instance.context.secrets())
            if connection.bridge.hello.section != text:
                try:
                    await connection.bridge.set_section(text)
                except (DshRefused, NoAnswer):
                    await asyncio.sleep(_RETRY_SECONDS)
                continue
        await instance.changed.wait()


async def _answer(instance: Instance, bridge: Bridge, call: Call) -> None:
    try:
        text, ok = await _handle(instance, call), True
    except Exception as failure:
        error = failure if isinstance(failure, ReboundError) else our_fault(failure)
        text, ok = redact(f"{error.message} ({error.code})", instance.context.secrets()), False
    try:
        await patiently(partial(bridge.answer, call, text, ok=ok))
    finally:
        instance.answering.remove(call.id)
        instance.changed.fire()


async def _handle(instance: Instance, call: Call) -> str:
    secrets = instance.context.secrets
    match call.name:
        case "dsh_restart":
            return await _request(instance, call, "restart", tools.Restart)
        case "dsh_shutdown":
            return await _request(instance, call, "stop", tools.Shutdown)
        case "dsh_restart_cancel":
            tools.read_arguments(call.arguments, tools.NoArguments)
            instance.dispatch(events.Cancelled(call.session))
            return instance.context.words.cancelled
        case "dsh_restart_status":
            tools.read_arguments(call.arguments, tools.NoArguments)
            view = redact_fields(overview.view(instance), secrets())
            return msgspec.json.encode({key: view[key] for key in _STATUS_FIELDS}).decode()
        case "dsh_plugin_check":
            given = msgspec.structs.asdict(tools.read_arguments(call.arguments, tools.Check))
            verdict = await gate.require_rehearser(instance).check(**given, by_person=False)
            return msgspec.json.encode(redact_fields(verdict, secrets())).decode()
        case "/restart":
            return await _command(instance, call, "restart")
        case "/shutdown":
            return await _command(instance, call, "stop")
    raise ReboundError("version_mismatch", "The bridge is newer than the keeper. Upgrade it.")


async def _request(
    instance: Instance, call: Call, action: Action, kind: type[tools.Shutdown]
) -> str:
    given = msgspec.structs.asdict(tools.read_arguments(call.arguments, kind))
    request = Pending(id=call.id, action=action, session=call.session, **given)
    return await approvals.submit(instance, request)


async def _command(instance: Instance, call: Call, action: Action) -> str:
    option = str(call.arguments).strip()
    if option not in ("", "now"):
        raise ReboundError("usage", f"Usage: {call.name} [now]")
    job = instance.state.job
    if not (job and job.id == call.id):  # otherwise a keeper that was killed has taken it already
        await planner.to_end(instance, action)
        instance.report_damage()
        job = Job(id=call.id, action=action, began=time.time(), now=option == "now")
        instance.dispatch(events.Requested(job))
    return await approvals.with_work(instance, instance.context.words.commands[action])
