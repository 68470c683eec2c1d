"""One look at an instance: is it there, is it ready, which boot is it, and can we log in?"""

import hashlib
import time
from contextlib import suppress

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.dsh.address import Address
from dsh_rebound.dsh.api.adapter import Adapter, Feed
from dsh_rebound.dsh.api.bridge import Bridge
from dsh_rebound.dsh.api.errors import DshRefused, DshTimedOut, DshUnreachable, NoLogin, UnknownApi
from dsh_rebound.dsh.process.listeners import Listener
from dsh_rebound.dsh.profile import locks
from dsh_rebound.instance.connection import DshConnection
from dsh_rebound.instance.instance import Instance
from dsh_rebound.instance.machine.events import Probed
from dsh_rebound.instance.machine.state import Condition, Marks
from dsh_rebound.instance.tracker import identity_of
from dsh_rebound.mechanisms.owner import Owner
from dsh_rebound.protocol.views import Problem

_STUCK_AFTER_SECONDS = 1
_UNKNOWN_API_AFTER_SECONDS = 10


def not_dsh(address: Address, listener: Listener | None) -> ReboundError:
    who = f"{listener.name} (process {listener.pid.number})" if listener else "What listens there"
    return ReboundError("not_dsh", f"{who} answers at {address.url}, and it is not DSH.")


def taken_by_another(address: Address, listener: Listener | None) -> ReboundError:
    other = identity_of(listener)
    which = f"the profile {other[1]} of {other[0]}" if other else "which does not run here"
    return ReboundError("port_taken", f"Another DSH, {which}, now has {address.url}.")


async def log_in(instance: Instance, api: Adapter) -> bool:
    """Exchange a token of this boot: the one that the bridge left, or one that we were given."""
    record = instance.process.bridge_record(instance.address.port)
    for token in dict.fromkeys([record.token if record else "", instance.routes.token]):
        if token and await api.log_in(token):
            return True
    return False


class Prober:
    def __init__(self, instance: Instance) -> None:
        self._instance, self._system = instance, instance.context.system
        self._other: tuple[Address, Listener] | None = None
        """Another instance's DSH at our address."""
        self._api_checked = False
        self._starting_since: float | None = None

    async def probe(self) -> tuple[Probed, DshConnection | None]:
        try:
            result, connection = await self._probe()
        except DshTimedOut:
            result, connection = await self._found("unresponsive"), None
        except (NoLogin, UnknownApi) as error:
            result, connection = await self._found("running", error), None
        except (DshUnreachable, DshRefused):
            listener = self._instance.process.listener
            there = listener and listener.launch and self._system.still_listens(listener)
            result, connection = await self._found("starting") if there else Probed("stopped"), None
        if result.condition != "starting":
            self._starting_since = None
        return result, connection

    async def _probe(self) -> tuple[Probed, DshConnection | None]:
        if absent := await self._find_process():
            return absent, None
        api, feed = await self._connect()
        # With many sessions DSH listens a second before it is ready, and each attempt delays it.
        boot = self._instance.state.boot
        if not feed and boot and boot.bridge and await api.await_ready():
            api, feed = await self._connect()
        if not feed:
            await self._help_slow_boot(api)
            return await self._found("starting"), None
        try:
            bridge = await api.find_bridge()
            found = await self._found("running", bridge=bridge, connected=True)
        except BaseException:
            feed.close()
            raise
        return found, DshConnection(api, feed, bridge)

    async def _find_process(self) -> Probed | None:
        """None if this instance's DSH has the address. Otherwise, the result of the probe."""
        instance, system = self._instance, self._system
        process, address = instance.process, instance.address
        listener = process.listener
        known = listener is not None and system.still_listens(listener)
        if not known:
            if self._other and self._other[0] == address and system.still_listens(self._other[1]):
                return _displaced(*self._other)
            if not await system.listening(address):
                process.lose()
                if process.pid and system.alive(process.pid):
                    return Probed("stopped", leaving=True)
                ended = instance.state.boot and not instance.state.job
                return Probed(
                    "stopped", exit_code=process.exit_code(address.port) if ended else None
                )
            listener = await system.behind(address, process.pid)
        # A login is sent to nothing but DSH.
        if not (listener and listener.launch):
            if not process.identity and not known:
                process.adopt(listener, was_up=instance.state.up)
            elif process.identity:
                process.lose()
            try:
                if not await instance.routes.main.is_dsh():
                    return Probed("stopped", problem=Problem.of(not_dsh(address, listener)))
            except DshTimedOut:
                if process.identity:  # we would see our own DSH's process
                    return Probed("stopped", problem=Problem.of(not_dsh(address, listener)))
                raise
        unreadable = listener and listener.launch and listener.ours and not listener.launch.env
        if identity_of(listener) != process.identity and not unreadable:
            process.lose()
            self._other = (address, listener) if listener else None
            return _displaced(address, listener)
        if listener and listener.launch and not known:
            process.adopt(listener)
            self._api_checked = False
        return None

    async def _connect(self) -> tuple[Adapter, Feed | None]:
        routes = self._instance.routes
        main = routes.main
        for api in [api for api in routes if api.route.cookie] or [main]:
            with suppress(NoLogin):
                if (feed := await api.connect()) or api is main:
                    return api, feed
        await log_in(self._instance, main)
        return main, await main.connect()

    async def _help_slow_boot(self, api: Adapter) -> None:
        """A boot may wait for a stale lock file, or be no boot but an API that we don't know."""
        self._starting_since = self._starting_since or time.time()
        waited, problem = time.time() - self._starting_since, self._instance.state.problem
        launch = self._instance.process.last_launch()[0]
        if launch and waited > _STUCK_AFTER_SECONDS:
            locks.clear_unsigned(launch)
        overdue = waited > _UNKNOWN_API_AFTER_SECONDS or (problem and problem.code == "unknown_api")
        # Early in a boot every path is unknown, and asking keeps DSH busy.
        if overdue and api.route.cookie and not self._api_checked and await api.is_dsh():
            await api.check_api()
            self._api_checked = True

    async def _found(
        self,
        condition: Condition,
        error: ReboundError | None = None,
        bridge: Bridge | None = None,
        *,
        connected: bool = False,
    ) -> Probed:
        """A DSH is there. Its marks are read even if it does not answer."""
        process, facts = self._instance.process, ""
        listener = process.listener
        if listener and listener.launch:
            facts = f"{listener.pid} {listener.socket}"
        elif not bridge and condition != "starting":
            owner = process.owner or await process.find_owner(self._instance.address)
            if isinstance(owner, Owner):
                with suppress(ReboundError):
                    facts = await self._system.generation(owner)
        derived = hashlib.sha256(facts.encode()).hexdigest()[:16] if facts else None
        marks = Marks(bridge=bridge.hello.boot_id if bridge else None, derived=derived)
        witness = bridge or listener
        problem = Problem.of(error) if error else None
        return Probed(condition, marks, problem, connected, witness.began if witness else None)


def _displaced(address: Address, listener: Listener | None) -> Probed:
    return Probed("stopped", problem=Problem.of(taken_by_another(address, listener)))
