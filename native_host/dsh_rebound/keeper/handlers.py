"""What the keeper does for each request."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

import msgspec

from dsh_rebound.base import settings_file
from dsh_rebound.base.errors import ReboundError
from dsh_rebound.base.settings import Settings
from dsh_rebound.dsh import address
from dsh_rebound.dsh.api import no_login
from dsh_rebound.keeper import actions, health, link, logs, overview, report, sighting
from dsh_rebound.keeper.context import Context
from dsh_rebound.keeper.instance import Instance
from dsh_rebound.keeper.registry import Registry
from dsh_rebound.protocol import requests, views
from dsh_rebound.protocol.views import Done, InstanceView, Problem, SettingsView
from dsh_rebound.recovery.policy import POLICIES
from dsh_rebound.restart import approvals, resume

Caller = Callable[[], Awaitable[str | None]]
"""Gives the session of the agent that asks, or None for a person."""

_FOR_ANYONE = (requests.Attach, requests.Follow, requests.Logs, requests.History, requests.Explain)
_TOKEN_SECONDS = 3
_SESSIONS_ASKED_FOR_TERMINALS = 50


async def handle(registry: Registry, request: requests.Request, caller: Caller) -> object:
    url = request.url if isinstance(request, requests.AboutInstance) else ""
    if url and not address.parse(url).loopback and await caller() is not None:
        raise _forbidden()  # the keeper would reach further than the agent's sandbox may
    match request:
        case requests.Status():
            return await _status(registry, request)
        case requests.Config():
            if (request.changes or request.typed) and await caller() is not None:
                raise _forbidden()
            return _config(registry.context, request)
    assert isinstance(request, requests.AboutInstance)
    down = isinstance(request, requests.Start)
    instance = await registry.choose(request.url, request.cookies, down=down)
    agent = None if isinstance(request, _FOR_ANYONE) else await caller()
    match request:
        case requests.Attach():
            return await _current(instance)
        case requests.Follow():
            return await actions.follow(instance)
        case requests.Logs():
            health.rehearser_of(instance)  # learns the secrets of a DSH that is down
            return await logs.page(instance, request.cursor)
        case requests.History():
            return instance.history.page(request.skip)
        case requests.Explain():
            return await report.explain(instance)
        case requests.Check():
            rehearser = health.require_rehearser(instance)
            return await rehearser.check(request.plugin, request.source, by_person=agent is None)
        case requests.Cancel():
            approvals.withdraw(instance, agent)
            await instance.changed.until(lambda: not instance.journal.job, 1)
            return Done()
        case requests.Restart() | requests.Stop() | requests.Start():
            if agent is None:
                return await actions.act(registry, instance, request)
            return await actions.ask_as_agent(instance, request, agent)
    if agent is not None:
        raise _forbidden()
    return await _for_people(instance, request)


async def _for_people(instance: Instance, request: requests.AboutInstance) -> object:
    match request:
        case requests.Hurry():
            return actions.hurry(instance)
        case requests.Approve():
            approvals.approve(instance, request.request)
        case requests.Deny():
            approvals.deny(instance, request.request)
        case requests.Resume():
            return await _resume(instance, request)
        case requests.Pause():
            _pause(instance, request)
        case requests.Repair():
            return report.repair(instance, request.how)
        case requests.Login():
            return await _login(instance, request.url)
    return Done()


def _forbidden() -> ReboundError:
    return ReboundError(
        "forbidden", "Only a person can do this, and it was run from an agent's shell."
    )


async def _current(instance: Instance) -> InstanceView:
    if contact := instance.contact:
        await link.refresh(instance, contact, thorough=True)
        if instance.state == "running":
            await contact.mirror.complete()
            sessions = list(instance.sessions)[-_SESSIONS_ASKED_FOR_TERMINALS:]
            with suppress(ReboundError):
                found = await asyncio.gather(*map(contact.api.terminals, sessions))
                contact.terminals = [name for names in found for name in names]
    await sighting.owner_of(instance)
    health.rehearser_of(instance)
    instance.notify()
    return overview.view(instance)


async def _status(registry: Registry, request: requests.Status) -> views.Overview:
    if request.url:
        asked = [await registry.choose(request.url, request.cookies)]
    else:
        await registry.discover()
        asked = registry.instances
    await asyncio.gather(*map(_current, asked))
    whole = registry.overview()
    if request.url:
        whole.instances = [overview.view(asked[0])]
    return whole


def _config(context: Context, request: requests.Config) -> SettingsView:
    store = context.settings
    typed = {key: settings_file.from_text(key, text) for key, text in request.typed.items()}
    if changes := request.changes | typed:
        store.change(changes)
        context.changed.fire()
    return SettingsView(
        str(store.path),
        dict(settings_file.flatten(msgspec.to_builtins(store()))),
        dict(settings_file.flatten(msgspec.to_builtins(Settings()))),
        settings_file.schemas(),
        msgspec.to_builtins(POLICIES),
        {f"texts.after_{cause}": text for cause, text in context.words.openings.items()},
        Problem.of(store.problem) if store.problem else None,
    )


async def _resume(instance: Instance, request: requests.Resume) -> Done:
    owed = instance.journal.owed
    waiting = [s for s, what in owed.items() if what.held or what.due]
    chosen = [session for session in waiting if request.session in ("", session)]
    pauses = instance.journal.pauses
    if request.session and not chosen and all(p.session != request.session for p in pauses):
        raise ReboundError("not_found", "That conversation does not wait to be resumed.")
    if request.dismiss:
        for session in chosen:
            del owed[session]
        instance.touch()
        return Done(sessions=chosen)
    instance.journal.pauses = [p for p in pauses if request.session not in ("", p.session)]
    instance.touch()
    if not chosen:
        return Done()
    if not instance.contact:
        raise instance.problem or ReboundError("not_running", "DSH is not running. Start it first.")
    for session in chosen:
        owed[session].due = None
    woken = await resume.settle(instance, instance.contact, chosen, asked=True)
    if stuck := [owed[s].detail for s in chosen if s in owed and owed[s].held == "undeliverable"]:
        raise ReboundError("dsh_error", f"{len(stuck)} could not be resumed: {stuck[0]}")
    return Done(sessions=woken)


def _pause(instance: Instance, request: requests.Pause) -> None:
    journal, session = instance.journal, request.session
    known = (*instance.sessions, *journal.owed, *(pause.session for pause in journal.pauses))
    if session and session not in known:
        raise ReboundError("not_found", "No loaded conversation has that ID.")
    everything = request.off and not session
    journal.pauses = [p for p in journal.pauses if p.session != session and not everything]
    if not request.off:
        until = time.time() + request.seconds if request.seconds else None
        journal.pauses.append(views.Pause(session, instance.title(session), until))
    instance.save()
    instance.notify()


async def _login(instance: Instance, url: str) -> views.Login:
    api = instance.routes[address.parse(url).url if url else instance.address.url]
    if instance.up:
        await instance.changed.until(lambda: instance.contact, _TOKEN_SECONDS)
        if await sighting.log_in(instance, api):
            name, _, value = api.cookie.partition("=")
            return views.Login(name, value)
    raise no_login(api.address)
