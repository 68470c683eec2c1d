"""The instances that the keeper knows, and which one a request means.

An instance is a DSH home and profile, wherever it listens. Only a DSH whose process or files are
out of sight is known by its address instead.
"""

import asyncio
from contextlib import suppress
from pathlib import Path

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.dsh import address
from dsh_rebound.dsh.address import Address
from dsh_rebound.dsh.api.errors import NoAnswer
from dsh_rebound.dsh.process.listeners import Listener
from dsh_rebound.instance import monitor, probe
from dsh_rebound.instance.context import Context
from dsh_rebound.instance.instance import Instance
from dsh_rebound.instance.journal import Journal
from dsh_rebound.instance.tracker import identity_of
from dsh_rebound.keeper import folders
from dsh_rebound.keeper.performer import Performer


def _active(instance: Instance) -> bool:
    return instance.state.up or bool(instance.state.job)


def _rank(instance: Instance) -> tuple[bool, bool, float]:
    """Of several instances with one address or one identity, the highest is the one meant."""
    return instance.state.up, bool(instance.state.job), instance.state.boot_at


class Registry:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.instances: list[Instance] = []
        self._system = context.system
        self._performer = Performer(self._meet_newcomer, self._gather_home)
        self._meeting = asyncio.Lock()

    def take_over(self) -> None:
        """Carry on from the journals of an earlier keeper."""
        for folder, stored in folders.stored():
            with suppress(ReboundError):
                self._add(folder, stored)

    def _add(self, folder: Path, stored: Journal, damage: ReboundError | None = None) -> Instance:
        instance = Instance(self.context, folder, stored, self._performer, damage)
        self.instances.append(instance)
        instance.spawn(monitor.watch(instance))
        return instance

    async def at(self, route: Address, cookies: dict[str, str]) -> Instance:
        known = [instance for instance in self.instances if instance.routes.leads_from(route)]
        for instance in known:
            instance.offer(route, cookies)
        await asyncio.gather(*(instance.probe_now() for instance in known))
        best = max(known, key=_rank, default=None)
        if best and (best.state.up or not best.state.displaced):
            return best
        async with self._meeting:
            instance = await self._meet(route, cookies)
        if instance.state.up or instance.routes.leads_from(route):
            await instance.probe_now()
        return instance

    async def _meet(self, route: Address, cookies: dict[str, str]) -> Instance:
        """The instance for whatever DSH is at an address now."""
        if not await self._system.listening(route):
            known = [i for i in self.instances if i.routes.leads_from(route)]
            if moved := known or [i for i in self.instances if i.routes.led_from(route)]:
                return max(moved, key=_rank)
            raise ReboundError("not_running", f"Nothing listens at {route.url}. Start DSH first.")
        listener = await self._system.behind(route)
        identity = identity_of(listener)
        if identity and listener:
            instance = await self._of_home(route, listener)
        else:
            instance = await self._out_of_sight(route, cookies, listener)
        if not instance:
            folder, damage = folders.make(identity, route, [i.folder for i in self.instances])
            instance = self._add(folder, Journal(urls=[route.url]), damage)
            instance.process.adopt(listener)
        instance.offer(route, cookies)
        return instance

    async def _of_home(self, route: Address, listener: Listener) -> Instance | None:
        """None for a new home, and for a second DSH that somebody has started on a known one."""
        same = [i for i in self.instances if i.process.identity == identity_of(listener)]
        await asyncio.gather(*(instance.probe_now() for instance in same))
        for instance in same:
            if (theirs := instance.process.listener) and theirs.pid == listener.pid:
                return instance
        free = [i for i in same if not i.state.up and i in self.instances]
        if moved := max(free, key=_rank, default=None):
            moved.routes.move_to(route)
            moved.process.adopt(listener)
        return moved

    async def _out_of_sight(
        self, route: Address, cookies: dict[str, str], listener: Listener | None
    ) -> Instance | None:
        """A proxy or a tunnel may lead to a DSH that we know by another URL."""
        for instance in self.instances:
            if not instance.process.identity and instance.routes.leads_from(route):
                return instance
        if listener and listener.launch:
            return None
        api = self._system.adapter(route)
        try:
            if not await api.is_dsh():
                raise probe.not_dsh(route, listener)
            api.route.cookie = route.login_in(cookies) or ""
            if route.token:
                await api.log_in(route.token)
            bridge = await api.find_bridge()
        except NoAnswer as error:
            with suppress(ReboundError):  # it may be frozen, and its manager can still vouch for it
                if await self._system.owner_of(route, listener):
                    return None
            raise probe.not_dsh(route, listener) if listener else error from None
        if bridge:
            await self._discover()
            for instance in self.instances:
                if (boot := instance.state.boot) and boot.bridge == bridge.hello.boot_id:
                    return instance
        return None

    async def _meet_newcomer(self, displaced: Instance) -> None:
        """Open tabs stay at the address, so their routes and logins go to the newcomer."""
        theirs = [api.route for api in displaced.routes]
        newcomer = await self.at(displaced.address, {})
        for route in theirs if newcomer is not displaced else ():
            ours = newcomer.routes.add(route.address).route
            ours.cookie = ours.cookie or route.cookie
        newcomer.notify_and_save()

    async def discover(self) -> None:
        async with self._meeting:
            await self._discover()

    async def _discover(self) -> None:
        await asyncio.gather(*(instance.probe_now() for instance in self.instances))
        seen = [i.process.listener for i in self.instances if i.state.up]
        met = []
        for route in await self._system.discover([each.pid.number for each in seen if each]):
            # One that has just gone or is damaged is reported when it is asked for by URL.
            with suppress(ReboundError):
                met.append(await self._meet(route, {}))
        await asyncio.gather(*(instance.probe_now() for instance in met))

    async def choose(self, url: str, cookies: dict[str, str], *, down: bool = False) -> Instance:
        """The instance at `url`, or the only one. With `down`, stopped ones come first."""
        if url:
            return await self.at(address.parse(url), cookies)
        await self.discover()
        current = self.current()
        found = [instance for instance in current if _active(instance) != down] or current
        if not found:
            raise ReboundError("not_running", "No DSH was found. Start `dsh web`, or pass --url.")
        if not any(map(_active, found)):  # of one home's profiles, the one that ran last
            found = list({i.process.home or i: i for i in sorted(found, key=_rank)}.values())
        if len(found) > 1:
            urls = ", ".join(instance.address.url for instance in found)
            raise ReboundError("ambiguous", f"There are several instances. Pass --url: {urls}")
        return found[0]

    def current(self) -> list[Instance]:
        """All but the stopped ones whose home or address another has used since."""

        def superseded(instance: Instance) -> bool:
            later = [other for other in self.instances if _rank(other) > _rank(instance)]
            return bool(self.running_on_same_home(instance)) or any(
                other.routes.leads_from(instance.address)
                or (other.process.identity or other) == instance.process.identity
                for other in later
            )

        return [i for i in self.instances if _active(i) or not superseded(i)]

    def running_on_same_home(self, instance: Instance) -> Instance | None:
        return next((other for other in self._same_home(instance) if other.state.up), None)

    def _same_home(self, instance: Instance) -> list[Instance]:
        home = instance.process.home
        return [i for i in self.instances if i is not instance and home and i.process.home == home]

    def _gather_home(self, instance: Instance) -> None:
        """Conversations belong to the home, so the DSH that runs on it takes them all over.

        A stopped record of the same profile is merged whole. Release 0.1.1 kept one for each port.
        """
        for other in self._same_home(instance):
            state, pid = other.state, other.process.pid
            if state.up or (state.job and state.job.committed) or (pid and self._system.alive(pid)):
                continue
            idle = not (state.job or state.pending)
            whole = idle and other.process.identity == instance.process.identity
            instance.conversations.take_over(other.conversations)
            other.conversations.clear()
            if whole:
                instance.history.take_over(other.history)
                instance.routes.remember([*other.routes.urls, *other.routes.former])
            try:
                instance.save(durable=True)
            except ReboundError:
                continue  # the other journal still has it all
            if whole:
                other.close()
                self.instances.remove(other)
                folders.merge(other.folder, instance.folder)
            else:
                other.try_save()
