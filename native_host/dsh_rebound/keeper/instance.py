"""One DSH that the keeper looks after, across its boots."""

import asyncio
import logging
import time
from pathlib import Path

import msgspec

from dsh_rebound.base import files
from dsh_rebound.base.errors import ReboundError
from dsh_rebound.dsh import address, bridge
from dsh_rebound.dsh.address import Address
from dsh_rebound.dsh.api import Api
from dsh_rebound.dsh.bridge import Bridge, Record
from dsh_rebound.dsh.process.command import Launch
from dsh_rebound.dsh.process.listeners import Listener
from dsh_rebound.dsh.sessions import Mirror, Session
from dsh_rebound.dsh.stream import Streams
from dsh_rebound.keeper.context import Context, Signal
from dsh_rebound.mechanisms.owner import Owner
from dsh_rebound.protocol.views import Conversation, Outcome, State
from dsh_rebound.recovery.cut import Seen
from dsh_rebound.rehearsal.rehearser import Rehearser
from dsh_rebound.restart import journal
from dsh_rebound.restart.history import History
from dsh_rebound.restart.journal import Journal

_SAVE_DELAY_SECONDS = 0.05


class Contact(msgspec.Struct):
    """A logged-in connection to one boot."""

    api: Api
    streams: Streams
    mirror: Mirror
    bridge: Bridge | None = None
    listing: asyncio.Lock = msgspec.field(default_factory=asyncio.Lock)
    listed: bool = False
    """This boot's plugins are in `Instance.plugins`."""
    terminals: list[str] = []
    settled: asyncio.Event = msgspec.field(default_factory=asyncio.Event)
    """What earlier boots left owed has been dealt with."""
    resumed: list[str] = []


class Probation(msgspec.Struct):
    """A boot that has yet to show that its profile is a good one."""

    boot_at: float
    began: float
    passed: bool = False


class Instance:
    def __init__(self, context: Context, folder: Path, stored: Journal) -> None:
        self.context, self.folder, self.journal = context, folder, stored
        self.history = History(folder, context.secrets)
        self.routes = {url: Api(address.parse(url)) for url in stored.urls}
        """Every URL that leads here, each with its own login."""
        self.token = ""
        self.state: State = "stopped"
        self.problem: ReboundError | None = None
        self.damage: ReboundError | None = None
        self.listener: Listener | None = None
        self.launch: Launch | None = None
        self.owner: asyncio.Task[Owner | ReboundError | None] | None = None
        self.contact: Contact | None = None
        self.rehearser: Rehearser | None = None
        self.answered_calls: object = object()
        """The listener whose slow boot is known to speak our API. Asking keeps DSH busy."""
        self.plugins: list[str] = []
        self.probation: Probation | None = None
        self.exit: asyncio.Future[int] | None = None
        """The exit code of a DSH that we launched."""
        self.job_task: asyncio.Task[Outcome] | None = None
        self.waiting: list[Conversation] = []
        self.answering: set[str] = set()
        """The bridge's calls that we are working on."""
        self.tasks: list[asyncio.Task[None]] = []
        self.looks_begun = self.looks_done = 0
        self.poked = asyncio.Event()
        self.changed = Signal()
        self.delivering = asyncio.Lock()
        self._save_soon: asyncio.TimerHandle | None = None

    @property
    def address(self) -> Address:
        return next(iter(self.routes.values())).address

    @property
    def sessions(self) -> dict[str, Session]:
        return self.contact.mirror.sessions if self.contact else {}

    @property
    def bridge(self) -> Bridge | None:
        return self.contact.bridge if self.contact else None

    @property
    def up(self) -> bool:
        return self.state not in ("stopped", "failed")

    @property
    def boot_at(self) -> float:
        return self.journal.boot.at if self.journal.boot else 0

    @property
    def pid(self) -> int | None:
        if self.listener and self.listener.launch:
            return self.listener.pid.number
        return self.bridge.hello.pid if self.bridge else None

    @property
    def log(self) -> Path:
        return self.folder / "dsh.log"

    def bridge_record(self) -> Record | None:
        """What the bridge of the last local process wrote."""
        started, pid = self.journal.started, self.journal.pid
        record = bridge.record(Path(started.home), self.address.port) if started else None
        return record if record and pid and record.pid == pid.number else None

    def title(self, session: str) -> str:
        owed = self.journal.owed.get(session)
        found = self.sessions.get(session) or (owed and owed.seen) or self.journal.seen.get(session)
        return found.title if found else ""

    def offer(self, route: Address, cookies: dict[str, str]) -> None:
        """Take a way to this DSH, and any login that comes with it."""
        if route.url not in self.routes:
            self.routes[route.url] = Api(address.parse(route.url))
            self.journal.urls.append(route.url)
            self.touch()
        api = self.routes[route.url]
        if not (self.contact and self.contact.api is api):
            api.cookie = route.login_in(cookies) or api.cookie
        self.token = route.token or self.token
        self.changed.fire()

    async def look(self) -> None:
        """Make sure that what we know is current."""
        if not self.contact:
            wanted = self.looks_begun + 1
            self.poked.set()
            await self.changed.until(lambda: self.contact or self.looks_done >= wanted)

    def notify(self) -> None:
        self.changed.fire()
        self.context.changed.fire()

    def touch(self) -> None:
        """Tell everyone of a change, and save it in a moment."""
        self.notify()
        if not self._save_soon:
            loop = asyncio.get_running_loop()
            self._save_soon = loop.call_later(_SAVE_DELAY_SECONDS, self.try_save)

    def record(self) -> None:
        """Copy the mirror into the journal."""
        now = time.time()
        for session in self.sessions.values():
            self.journal.seen[session.id] = Seen.of(session, now)
            if owed := self.journal.owed.get(session.id):
                owed.seen.removed |= session.removed
                owed.seen.removed -= {message.key for message in session.queue}

    def save(self, *, durable: bool = False) -> None:
        if self._save_soon:
            self._save_soon.cancel()
            self._save_soon = None
        self.record()
        files.save(journal.path(self.folder), self.journal, durable=durable)
        self.history.save()

    def try_save(self) -> None:
        try:
            self.save()
        except ReboundError as error:
            logging.warning("%s", error.message)

    async def close(self) -> None:
        for task in self.tasks:
            task.cancel()
        await asyncio.gather(*self.tasks, return_exceptions=True)
        if self._save_soon:
            self._save_soon.cancel()
