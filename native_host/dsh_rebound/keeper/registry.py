"""The instances that the keeper knows, and which one a request means."""

import asyncio
import shutil
import time
from contextlib import suppress
from pathlib import Path

from dsh_rebound import __version__
from dsh_rebound.base import files, paths
from dsh_rebound.base.errors import ReboundError
from dsh_rebound.dsh import address
from dsh_rebound.dsh.address import Address
from dsh_rebound.dsh.api import Api
from dsh_rebound.dsh.bridge import Bridge
from dsh_rebound.dsh.process import listeners
from dsh_rebound.keeper import link, overview, sighting
from dsh_rebound.keeper.context import Context
from dsh_rebound.keeper.instance import Instance
from dsh_rebound.mechanisms import managers
from dsh_rebound.protocol.views import Overview, Problem
from dsh_rebound.restart import approvals, journal, pipeline
from dsh_rebound.restart.journal import Journal

_FORGET_SECONDS = 14 * 86_400
_STALE_JOB_SECONDS = 3600


def _holds_anything(stored: Journal, folder: Path) -> bool:
    """Queued messages, or the way back from safe mode or a rollback."""
    queued = stored.owed or any(seen.queue for seen in stored.seen.values())
    return bool(queued) or any(f.name != "rehearsal.json" for f in folder.glob("rehearsal/*"))


class Registry:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.instances: list[Instance] = []
        self._root = paths.state_dir() / "instances"
        self._meeting = asyncio.Lock()

    def take_over(self) -> None:
        """Carry on from the journals of an earlier keeper."""
        for file in sorted(self._root.glob("*/journal.json")):
            try:
                stored = journal.load(file.parent)
                age = time.time() - file.stat().st_mtime
                if stored and age > _FORGET_SECONDS and not _holds_anything(stored, file.parent):
                    shutil.rmtree(file.parent, ignore_errors=True)
                elif stored and stored.urls:
                    stored.job = stored.job if age < _STALE_JOB_SECONDS else None
                    self._add(Instance(self.context, file.parent, stored))
            except ReboundError:
                continue  # reported when that instance is asked for

    def _add(self, instance: Instance) -> Instance:
        self.instances.append(instance)
        instance.tasks.append(self.context.spawn(link.keep_in_touch(instance)))
        self.context.spawn(approvals.expire(instance))
        if instance.journal.job:
            pipeline.begin(instance, instance.journal.job)
        return instance

    def _known(self, route: Address) -> Instance | None:
        for instance in self.instances:
            if any(api.address.key == route.key for api in instance.routes.values()):
                return instance
        return None

    async def at(self, route: Address, cookies: dict[str, str]) -> Instance:
        instance = self._known(route)
        if not instance:
            async with self._meeting:
                instance = self._known(route) or await self._meet(route, cookies)
        instance.offer(route, cookies)
        await instance.look()
        return instance

    async def _meet(self, route: Address, cookies: dict[str, str]) -> Instance:
        if not await sighting.listening(route):
            raise ReboundError("not_running", f"Nothing listens at {route.url}. Start DSH first.")
        listener = await asyncio.to_thread(listeners.behind, route)
        if not (listener and listener.launch) and (
            same := await self._beyond(route, cookies, listener)
        ):
            return same
        folder, damage = self._root / route.key, None
        try:
            journal.load(folder)
        except ReboundError as error:
            if error.code != "damaged_state":
                raise
            damage = journal.set_aside(journal.path(folder), error)
        try:
            files.private_dir(folder)
        except OSError as error:
            raise ReboundError("disk", f"Could not make {folder}: {error.strerror}.") from error
        instance = Instance(self.context, folder, Journal(urls=[route.url]))
        instance.damage = damage
        sighting.adopt(instance, listener)
        return self._add(instance)

    async def _beyond(
        self, route: Address, cookies: dict[str, str], listener: listeners.Listener | None
    ) -> Instance | None:
        """Check what a proxy or tunnel leads to. It may be a DSH that we know by another URL."""
        api = Api(route)
        try:
            if not await api.is_dsh():
                raise sighting.not_dsh(route, listener)
            api.cookie = route.login_in(cookies) or ""
            if route.token:
                await api.log_in(route.token)
            bridge = await Bridge.find(api)
        except ReboundError as error:
            if error.code == "not_running":  # frozen, perhaps: its manager can still vouch for it
                with suppress(ReboundError):
                    if await managers.owner_of(route, listener):
                        return None
            raise sighting.not_dsh(route, listener) if listener else error from None
        if bridge:
            await self._discover()
            for instance in self.instances:
                if instance.journal.boot and instance.journal.boot.bridge == bridge.hello.boot_id:
                    return instance
        return None

    async def discover(self) -> None:
        async with self._meeting:
            await self._discover()

    async def _discover(self) -> None:
        known = [i.listener.pid.number for i in self.instances if i.listener and i.contact]
        for route in await asyncio.to_thread(lambda: list(listeners.discover(known))):
            if not self._known(route):
                try:
                    await self._meet(route, {})
                except ReboundError:
                    continue  # it has just gone, or is reported when it is asked for by URL
        await asyncio.gather(*(instance.look() for instance in self.instances))

    async def choose(self, url: str, cookies: dict[str, str], *, down: bool = False) -> Instance:
        """The instance at `url`, or the only one. With `down`, stopped ones come first."""
        if url:
            return await self.at(address.parse(url), cookies)
        await self.discover()
        likely = [i for i in self.instances if (i.up or bool(i.journal.job)) != down]
        found = likely or self.instances
        if not found:
            raise ReboundError("not_running", "No DSH was found. Start `dsh web`, or pass --url.")
        if not any(instance.up for instance in found):  # one home, last seen on several ports
            latest = sorted(found, key=lambda instance: instance.boot_at)
            found = list(
                {(i.journal.started and i.journal.started.home) or i: i for i in latest}.values()
            )
        if len(found) > 1:
            urls = ", ".join(instance.address.url for instance in found)
            raise ReboundError("ambiguous", f"There are several instances. Pass --url: {urls}")
        return found[0]

    def on_same_home(self, instance: Instance) -> Instance | None:
        home = instance.journal.started and instance.journal.started.home
        running = (other for other in self.instances if other.up and other.journal.started)
        return next(
            (o for o in running if o.journal.started and o.journal.started.home == home), None
        )

    def overview(self) -> Overview:
        settings, problem = self.context.settings(), self.context.settings.problem
        current = [
            instance
            for instance in self.instances
            if instance.up or instance.journal.job or not self.on_same_home(instance)
        ]
        return Overview(
            __version__,
            [overview.view(instance) for instance in current],
            settings.language,
            settings.restart.always_reload,
            settings.notifications,
            Problem.of(problem) if problem else None,
        )
