"""Answering the tools and slash commands that the bridge offers inside DSH."""

import asyncio
import logging
import time
from contextlib import suppress
from typing import Any

import msgspec

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.base.redact import redact, redact_fields
from dsh_rebound.dsh.bridge import Bridge, Call
from dsh_rebound.keeper import health, overview
from dsh_rebound.keeper.instance import Contact, Instance
from dsh_rebound.protocol import tools
from dsh_rebound.protocol.views import Action, Pending
from dsh_rebound.restart import approvals, pipeline, planner
from dsh_rebound.restart.journal import Job

_LISTED_FINDINGS = 20


async def serve(instance: Instance, contact: Contact) -> None:
    """Take calls from the bridge, and keep its section of the system prompt current."""
    section = instance.context.spawn(_keep_section(instance, contact))
    try:
        while await instance.changed.until(lambda: contact.bridge):
            assert contact.bridge
            try:
                for call in await contact.bridge.calls(list(instance.answering)):
                    instance.answering.add(call.id)
                    instance.context.spawn(_answer(instance, contact.bridge, call))
            except ReboundError:
                await asyncio.sleep(0.2)
                with suppress(ReboundError):
                    contact.bridge = await Bridge.find(contact.api)
                    instance.notify()
    finally:
        section.cancel()


async def _keep_section(instance: Instance, contact: Contact) -> None:
    while True:
        status = instance.rehearser.status if instance.rehearser else None
        # While a change is being rehearsed, the last diagnostics stand.
        if contact.bridge and status and (status.verdict or not status.queue):
            findings = status.verdict.findings[:_LISTED_FINDINGS] if status.verdict else []
            lines = [f"- {finding.severity}: {finding.describe()}" for finding in findings]
            text = "\n".join([instance.context.words.broken_plugins, *lines]) if lines else ""
            if contact.bridge.hello.section != text:
                with suppress(ReboundError):
                    await contact.bridge.set_section(text)
                continue
        await instance.changed.wait()


async def _answer(instance: Instance, bridge: Bridge, call: Call) -> None:
    secrets = instance.context.secrets
    try:
        text, ok = await _handle(instance, call), True
    except ReboundError as error:
        text, ok = f"{error.message} ({error.code})", False
    except Exception as fault:
        logging.exception("%s failed", call.name)
        text, ok = f"dsh-rebound itself failed: {fault!r}.", False
    try:
        await bridge.answer(call, text if ok else redact(text, secrets()), ok=ok)
    finally:
        instance.answering.remove(call.id)
        instance.changed.fire()


async def _handle(instance: Instance, call: Call) -> str:
    said = instance.context.words
    match call.name:
        case "dsh_restart" | "dsh_shutdown":
            action: Action = "restart" if call.name == "dsh_restart" else "stop"
            given = tools.read_arguments(
                call.arguments, tools.Restart if action == "restart" else tools.Shutdown
            )
            fields = msgspec.structs.asdict(given)
            request = Pending(id=call.id, action=action, session=call.session, **fields)
            journal = instance.journal
            if journal.job and journal.job.id == call.id:  # asked of a keeper that was killed
                return said.accepted
            waits = journal.pending and journal.pending.id == call.id
            return (
                said.awaits_approval
                if waits or await approvals.submit(instance, request)
                else said.accepted
            )
        case "dsh_restart_cancel":
            tools.read_arguments(call.arguments, tools.NoArguments)
            approvals.withdraw(instance, call.session)
            return said.cancelled
        case "dsh_restart_status":
            tools.read_arguments(call.arguments, tools.NoArguments)
            view = redact_fields(overview.view(instance), instance.context.secrets())
            shown = ("state", "boot_id", "mechanism", "evidence", "job", "pending", "running")
            return _json({key: view[key] for key in (*shown, "last", "rehearsal", "safe_mode")})
        case "dsh_plugin_check":
            check = tools.read_arguments(call.arguments, tools.Check)
            rehearser = health.require_rehearser(instance)
            return _json(await rehearser.check(**msgspec.structs.asdict(check), by_person=False))
        case "/restart" | "/shutdown":
            return await _command(instance, call)
    raise ReboundError("version_mismatch", "The bridge is newer than the keeper. Upgrade it.")


async def _command(instance: Instance, call: Call) -> str:
    option = str(call.arguments).strip()
    if option not in ("", "now"):
        raise ReboundError("usage", f"Usage: {call.name} [now]")
    action: Action = "restart" if call.name == "/restart" else "stop"
    await (planner.for_stop if action == "stop" else planner.for_restart)(instance)
    approvals.require_idle(instance)
    job = Job(id=call.id, action=action, began=time.time(), old_boot=instance.boot_at)
    job.now = option == "now"
    pipeline.begin(instance, job)
    return instance.context.words.commands[action]


def _json(value: Any) -> str:
    return msgspec.json.encode(value).decode()
