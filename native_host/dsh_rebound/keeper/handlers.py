"""What the keeper does for each request."""

import asyncio
from collections.abc import Awaitable, Callable

import msgspec

from dsh_rebound.base import settings_file
from dsh_rebound.base.errors import ReboundError
from dsh_rebound.base.settings import Settings
from dsh_rebound.dsh import address
from dsh_rebound.dsh.api.errors import NoLogin
from dsh_rebound.instance import logs, monitor, probe
from dsh_rebound.instance.context import Context
from dsh_rebound.instance.instance import Instance
from dsh_rebound.instance.machine import events
from dsh_rebound.keeper import actions, overview
from dsh_rebound.keeper.registry import Registry
from dsh_rebound.protocol import requests, views
from dsh_rebound.protocol.views import Done, Problem, SettingsView
from dsh_rebound.recovery.policy import POLICIES
from dsh_rebound.restart import gate, report, work
from dsh_rebound.resume import held

Caller = Callable[[], Awaitable[str | None]]
"""Gives the session of the agent that asks, or None for a person."""

_FOR_ANYONE = (requests.Attach, requests.Follow, requests.Logs, requests.History, requests.Explain)
_TOKEN_SECONDS = 3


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
            await _refresh_all([instance])
            return overview.view(instance)
        case requests.Follow():
            return await actions.follow(instance)
        case requests.Logs():
            return await logs.page(instance, request.cursor)
        case requests.History():
            return instance.history.page(request.skip)
        case requests.Explain():
            return await report.explain(instance)
        case requests.Check():
            rehearser = gate.require_rehearser(instance)
            return await rehearser.check(request.plugin, request.source, by_person=agent is None)
        case requests.Cancel():
            instance.dispatch(events.Cancelled(agent))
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
            instance.dispatch(events.Hurried())
        case requests.Approve():
            instance.dispatch(events.Approved(request.request))
        case requests.Deny():
            denied = Problem("denied", "A person denied the request.")
            instance.dispatch(events.Declined(request.request, denied))
        case requests.Resume():
            return await held.resume(instance, request)
        case requests.Pause():
            return held.pause(instance, request)
        case requests.Repair():
            return report.repair(instance, request.how)
        case requests.Login():
            return await _login(instance, request.url)
    return Done()


def _forbidden() -> ReboundError:
    return ReboundError(
        "forbidden", "Only a person can do this, and it was run from an agent's shell."
    )


async def _refresh_all(instances: list[Instance]) -> None:
    """Each in a task of its own instance, so that a fault in one spares the others."""
    if instances:
        await asyncio.wait([instance.spawn(_refresh(instance)) for instance in instances])


async def _refresh(instance: Instance) -> None:
    connection = instance.connection
    if connection and await monitor.check(instance, connection, thorough=True):
        await work.survey(instance, fresh_seconds=0)
    if instance.state.up:
        await instance.process.find_owner(instance.address)
    instance.notify()


async def _status(registry: Registry, request: requests.Status) -> views.Overview:
    if request.url:
        asked = [await registry.choose(request.url, request.cookies)]
    else:
        await registry.discover()
        asked = registry.current()
    await _refresh_all(asked)
    return overview.whole(registry.context, asked)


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


async def _login(instance: Instance, url: str) -> views.Login:
    api = instance.routes.get(address.parse(url)) if url else instance.routes.main
    if instance.state.up:
        await instance.changed.until(lambda: instance.connection, _TOKEN_SECONDS)
        if await probe.log_in(instance, api):
            name, _, value = api.route.cookie.partition("=")
            return views.Login(name, value)
    raise NoLogin(api.route.address)
