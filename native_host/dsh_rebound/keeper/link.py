"""Staying in touch with an instance: noticing each boot, following it, and noticing its end."""

import asyncio
import logging
import time
from contextlib import suppress

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.dsh.bridge import Bridge
from dsh_rebound.dsh.sessions import Mirror
from dsh_rebound.dsh.stream import PATIENCE_SECONDS
from dsh_rebound.keeper import agent_calls, health, sighting
from dsh_rebound.keeper.instance import Contact, Instance
from dsh_rebound.keeper.minder import Minder
from dsh_rebound.keeper.sighting import Sighting
from dsh_rebound.restart import resume
from dsh_rebound.restart.journal import Boot

FROZEN_SECONDS = 5
"""A DSH that is only busy should keep its terminal and its running turns."""
_HEARTBEAT_SECONDS = 10
_PAGES_FIRST_SECONDS = 0.5
"""Listing its plugins keeps DSH busy for longer than it takes a page to reconnect."""
_EAGER_SECONDS = 20
_KEPT_BOOTS = 1001


async def keep_in_touch(instance: Instance) -> None:
    since = time.monotonic()
    unusable: tuple[float, ReboundError] | None = None
    while True:
        instance.poked.clear()
        instance.looks_begun += 1
        before = instance.state
        try:
            seen = await sighting.look(instance, time.monotonic() - since if instance.up else 0)
        except Exception as error:
            logging.exception("A look at %s failed", instance.address.url)
            seen = Sighting(before, ReboundError("internal", repr(error)))
        if seen.boot:
            _note_boot(instance, seen.boot)
        if seen.streams and unusable and unusable[0] == instance.boot_at:
            seen.streams.close()
            seen.streams, seen.problem = None, unusable[1]
        _publish(instance, seen)
        if instance.state != before:
            since = time.monotonic()
        if seen.api and seen.streams:
            minder = Minder(instance)
            mirror = Mirror(seen.streams, minder.on_change, minder.on_text)
            try:
                await _stay(instance, Contact(seen.api, seen.streams, mirror, seen.bridge), minder)
            except ReboundError as error:
                unusable = (instance.boot_at, error)
            except Exception as fault:
                logging.exception("Following %s failed", instance.address.url)
                unusable = (instance.boot_at, ReboundError("internal", repr(fault)))
        else:
            await _rest(instance, time.monotonic() - since)


def _note_boot(instance: Instance, boot: Boot) -> None:
    journal, old = instance.journal, instance.journal.boot
    same = old.is_same(boot) if old else False
    if old and same is None and instance.state == "running":
        return
    if old and same:
        old.bridge, old.derived = boot.bridge or old.bridge, boot.derived or old.derived
        return
    journal.owe_what_was_seen()
    if old and same is False:
        journal.boots = [*journal.boots, boot.at][-_KEPT_BOOTS:]
    journal.boot = boot
    instance.touch()


def _publish(instance: Instance, seen: Sighting) -> None:
    was_up, state = instance.up, seen.state
    if state == "stopped" and not was_up:
        state = "failed" if health.failed(instance) else "stopped"
    before = (instance.state, instance.problem and instance.problem.message)
    instance.state, instance.problem = state, seen.problem
    instance.looks_done = instance.looks_begun
    if was_up and not instance.up:
        instance.context.spawn(health.explain_end(instance))
    if seen.boot:
        health.look_after(instance, seen.bridge)
    if before != (state, seen.problem and seen.problem.message):
        instance.touch()
    instance.changed.fire()


async def _rest(instance: Instance, in_this_state: float) -> None:
    """Until the next look: at once in a restart, and seldom when nothing is expected."""
    job, listener = instance.journal.job, instance.listener
    steady = instance.state == "running"
    expected = (job and job.committed) or (in_this_state < _EAGER_SECONDS and not steady)
    if expected:
        # DSH opens its port well before it is ready, so only the last stretch needs fine steps.
        last_stretch = instance.state == "starting" and in_this_state < 2
        pause = 0.01 + in_this_state / 50 if last_stretch else 0.06
    else:
        pause = 1 if instance.address.loopback else _HEARTBEAT_SECONDS
    began = time.monotonic()
    while True:
        with suppress(TimeoutError):
            async with asyncio.timeout(pause):
                await instance.poked.wait()
            return
        # With no login there is no connection to lose, so the process is what we watch.
        watched = steady and listener and listener.launch and listener.still_there()
        if not watched or time.monotonic() - began > _HEARTBEAT_SECONDS:
            return


async def _stay(instance: Instance, contact: Contact, minder: Minder) -> None:
    instance.contact = contact
    instance.notify()
    work = [
        instance.context.spawn(task)
        for task in (
            resume.settle_all(instance, contact),
            minder.run(),
            agent_calls.serve(instance, contact),
            _keep_current(instance, contact),
        )
    ]
    try:
        await contact.mirror.run()
    finally:
        for task in work:
            task.cancel()
        instance.try_save()
        instance.contact = None
        contact.settled.set()
        instance.notify()


async def _keep_current(instance: Instance, contact: Contact) -> None:
    await contact.settled.wait()
    await asyncio.sleep(_PAGES_FIRST_SECONDS)
    with suppress(ReboundError):
        await health.compare_plugins(instance, contact)
    while True:
        await asyncio.sleep(_HEARTBEAT_SECONDS)
        await refresh(instance, contact, FROZEN_SECONDS)
        if any(session.running for session in instance.sessions.values()):
            instance.try_save()  # for the half-written answers, and the time last seen


async def refresh(
    instance: Instance,
    contact: Contact,
    seconds: float = PATIENCE_SECONDS,
    *,
    thorough: bool = False,
) -> None:
    """Check that DSH answers in that time, and whether the bridge has come or gone."""
    answers = await contact.streams.answers(seconds)
    if answers and (thorough or not contact.bridge):
        with suppress(ReboundError):
            contact.bridge = await Bridge.find(contact.api)
    if instance.contact is contact:
        if contact.bridge and instance.journal.boot:
            instance.journal.boot.bridge = contact.bridge.hello.boot_id
        instance.state = "running" if answers else "unresponsive"
        instance.notify()
