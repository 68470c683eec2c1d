"""One look at an instance: is it there, is it ready, which boot is it, can we log in?"""

import asyncio
import hashlib
import time
from contextlib import suppress

import msgspec
import psutil

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.dsh.address import Address
from dsh_rebound.dsh.api import Api, no_login
from dsh_rebound.dsh.bridge import Bridge, await_ready
from dsh_rebound.dsh.events import unknown_api
from dsh_rebound.dsh.process import listeners
from dsh_rebound.dsh.process.command import Launch
from dsh_rebound.dsh.process.listeners import Listener
from dsh_rebound.dsh.profile import locks
from dsh_rebound.dsh.stream import PATIENCE_SECONDS, Streams
from dsh_rebound.keeper.instance import Instance
from dsh_rebound.mechanisms import managers
from dsh_rebound.mechanisms.commands import ask
from dsh_rebound.mechanisms.log_files import written_by
from dsh_rebound.mechanisms.owner import Owner
from dsh_rebound.protocol.views import State
from dsh_rebound.restart.journal import Boot, Started

_STUCK_AFTER_SECONDS = 1
_UNKNOWN_API_AFTER_SECONDS = 10


class Sighting(msgspec.Struct):
    state: State
    problem: ReboundError | None = None
    boot: Boot | None = None
    api: Api | None = None
    streams: Streams | None = None
    bridge: Bridge | None = None


async def listening(address: Address) -> bool:
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            loop = asyncio.get_running_loop()
            transport, _ = await loop.create_connection(
                asyncio.Protocol, address.host, address.port
            )
    except TimeoutError:
        return address.loopback  # the backlog of a frozen process is full
    except OSError:
        return False
    transport.close()
    return True


def not_dsh(address: Address, listener: Listener | None) -> ReboundError:
    who = f"{listener.name} (process {listener.pid.number})" if listener else "What listens there"
    return ReboundError("not_dsh", f"{who} answers at {address.url}, and it is not DSH.")


async def look(instance: Instance, starting_for: float) -> Sighting:
    known = instance.listener
    if not (known and known.still_there()):
        if not await listening(instance.address):
            instance.listener = None
            return Sighting("stopped")
        likely = instance.journal.pid
        adopt(instance, await asyncio.to_thread(listeners.behind, instance.address, likely))
    listener, api = instance.listener, instance.routes[instance.address.url]
    try:
        # A login goes to nothing but DSH.
        if not (listener and listener.launch) and not await api.is_dsh():
            return Sighting("stopped", not_dsh(api.address, listener))
        return await _meet(instance, starting_for)
    except TimeoutError:
        return Sighting("unresponsive")
    except ReboundError as error:
        if error.code in ("no_login", "unknown_api"):
            return Sighting("running", error, await _boot(instance, None))
        silent = isinstance(error.__cause__, TimeoutError)
        if silent or (listener and listener.launch):
            return Sighting("unresponsive" if silent else "starting")
        return Sighting("stopped")


def adopt(instance: Instance, listener: Listener | None) -> None:
    """Take note of the process behind the port."""
    journal, unseen = instance.journal, instance.up and not (listener or instance.listener)
    instance.listener = listener
    pid = listener.pid if listener and listener.launch else None
    if not unseen and (not pid or pid != journal.pid):
        instance.owner = None
    if listener and (launch := listener.launch):
        instance.context.secrets.include(launch)
        journal.pid = pid
        instance.launch = launch if listener.ours else None
        journal.started = _started(instance, listener, launch) if listener.ours else None


def _started(instance: Instance, listener: Listener, launch: Launch) -> Started:
    by_our_launcher = False
    with suppress(psutil.Error):
        parents = psutil.Process(listener.pid.number).parents()[:2]  # past a wrapper
        by_our_launcher = any(str(instance.folder) in parent.cmdline() for parent in parents)
    instance.exit = instance.exit if by_our_launcher else None
    output = [str(instance.log)] if by_our_launcher else written_by(listener.pid.number)
    return Started(launch.command, launch.cwd, str(launch.home), sorted(launch.env), output)


async def owner_of(instance: Instance) -> Owner | ReboundError | None:
    """Asked once for each process. While DSH is down, it is the last owner known."""
    if not instance.up and not instance.owner:
        return instance.journal.owner
    return await _ask_once(instance)


async def _ask_once(instance: Instance) -> Owner | ReboundError | None:
    instance.owner = task = instance.owner or instance.context.spawn(_find_owner(instance))
    return await asyncio.shield(task)


async def _find_owner(instance: Instance) -> Owner | ReboundError | None:
    listener = instance.listener
    try:
        owner = await managers.owner_of(instance.address, listener)
    except ReboundError as error:
        return error
    finally:
        asyncio.get_running_loop().call_soon(instance.touch)
    # A manager does not confirm a DSH that has just ended, and is its owner all the same.
    if listener.still_there() if listener else await listening(instance.address):
        instance.journal.owner = owner
    return instance.journal.owner


async def _meet(instance: Instance, starting_for: float) -> Sighting:
    api, streams = await _connect(instance)
    # With many sessions DSH listens a second before it is ready, and each knock delays it.
    had_bridge = instance.journal.boot and instance.journal.boot.bridge
    if not streams and had_bridge and await await_ready(api):
        api, streams = await _connect(instance)
    if not streams:
        if not api.cookie and await api.predates_login():
            raise unknown_api("it is too old to have an event stream")
        if instance.launch and starting_for > _STUCK_AFTER_SECONDS:
            locks.clear_unsigned(instance.launch)
        known = instance.problem
        overdue = starting_for > _UNKNOWN_API_AFTER_SECONDS or bool(
            known and known.code == "unknown_api"
        )
        unproven = overdue and api.cookie and instance.answered_calls is not instance.listener
        if unproven and await api.is_dsh():  # early in a boot, every path is unknown
            await api.active_plugins()  # a boot that hangs still answers calls
            instance.answered_calls = instance.listener
        return Sighting("starting")
    try:
        found = await Bridge.find(api)
        return Sighting("running", None, await _boot(instance, found), api, streams, found)
    except BaseException:
        streams.close()
        raise


async def _connect(instance: Instance) -> tuple[Api, Streams | None]:
    main = instance.routes[instance.address.url]
    for api in [api for api in instance.routes.values() if api.cookie] or [main]:
        with suppress(_Refused):
            if (streams := await _ready(api)) or api is main:
                return api, streams
    if await log_in(instance, main):
        return main, await Streams.when_ready(main)
    with suppress(_Refused):
        return main, await _ready(main)
    raise no_login(main.address)


class _Refused(Exception):
    pass


async def _ready(api: Api) -> Streams | None:
    try:
        return await Streams.when_ready(api)
    except ReboundError as error:
        raise _Refused if error.code == "no_login" else error from None


async def log_in(instance: Instance, api: Api) -> bool:
    """Exchange a token of this boot: one that we were given, or the one that the bridge left."""
    record = instance.bridge_record()
    for token in dict.fromkeys([record.token if record else "", instance.token]):
        if token and await api.log_in(token):
            return True
    return False


async def _boot(instance: Instance, found: Bridge | None) -> Boot:
    listener, facts = instance.listener, ""
    if listener and listener.launch:
        facts = f"{listener.pid} {listener.socket}"
    elif not found:
        owner = instance.journal.owner or await _ask_once(instance)
        if isinstance(owner, Owner) and owner.generation:
            facts = await ask(owner.generation, owner.env, check=False)
    derived = hashlib.sha256(facts.encode()).hexdigest()[:16] if facts else None
    own = found.hello.boot_id if found else None
    return Boot(own or derived, time.time(), own, derived)
