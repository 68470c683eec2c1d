"""One DSH session on paper, for property tests that play thousands of histories.

It follows what the integration tests see real DSH do, and feeds the keeper's real code.
"""

import asyncio
import itertools
import time
from types import SimpleNamespace

import msgspec
from dsh_rebound.keeper.instance import Instance
from dsh_rebound.keeper.minder import Minder
from dsh_rebound.restart.journal import Journal

from dsh_rebound.dsh.api import Tail, events
from dsh_rebound.dsh.api.events import Heard, Loaded, Message, Said, Splice, TurnEnd, TurnStart
from dsh_rebound.dsh.api.mirror import Session
from dsh_rebound.restart import resume

ID = "session"


def message(key, kind="user"):
    return Message("next-turn", {"id": key, "source": {"kind": kind}, "content": []})


class PaperDsh:
    def __init__(self, context, folder, page):
        self.context, self.folder, self.page = context, folder, page
        self.log, self.queue, self.taken = [], [], []
        self.turn, self.running, self.connected = 0, False, False
        self.keys = (f"m{number}" for number in itertools.count())
        self.instance, self.task = (
            Instance(context, folder, Journal(urls=["http://127.0.0.1:9/"])),
            None,
        )

    # The session

    def append(self, kind, *fields):
        event = kind(len(self.log), time.time(), *fields)
        self.log.append(event)
        if self.connected:
            if isinstance(event, Splice):
                self.mirror.splice(event)
            self.mirror.apply(event)
            self.minder.on_change(self.mirror, event)

    def splice(self, start, count, inserted=(), discarded=False):
        removed, self.queue[start : start + count] = self.queue[start : start + count], inserted
        self.append(Splice, "next-turn", start, count, tuple(inserted), discarded)
        return removed

    def wake(self):
        if not self.running and self.queue:
            self.turn, self.running = self.turn + 1, True
            self.append(TurnStart, self.turn)
            self.taken = self.splice(0, 1)

    def send(self):
        key = next(self.keys)
        self.splice(len(self.queue), 0, [message(key)])
        self.wake()
        return key

    def hear(self):
        for heard in self.taken:
            self.append(Heard, heard)
        self.taken = []

    def end(self, ending, code=""):
        if self.running:
            self.hear()
            self.append(Said, f"answer {len(self.log)}")
            self.running = False
            self.append(TurnEnd, self.turn, ending, code)
            if ending == "completed":
                self.wake()

    async def restart(self, *, clean):
        self.disconnect()
        if clean and self.queue:
            self.splice(0, len(self.queue), discarded=True)
        if self.running:
            self.append(TurnEnd, self.turn, "interrupted")
        self.running, self.taken = False, []
        self.append(Loaded)
        self.instance.journal.owe_what_was_seen()
        await self.connect()

    # The keeper's side

    def disconnect(self):
        self.task.cancel()
        self.instance.record()
        self.connected, self.instance.contact = False, None

    async def new_keeper(self):
        self.disconnect()
        stored = msgspec.json.decode(msgspec.json.encode(self.instance.journal), type=Journal)
        await self.instance.close()
        self.instance = Instance(self.context, self.folder, stored)
        await self.connect()

    async def connect(self):
        self.mirror = Session(ID)
        for event in self.log:
            self.mirror.apply(event)
        self.mirror.inbox["next-turn"] = list(self.queue)
        mirror = SimpleNamespace(
            sessions={ID: self.mirror}, follow=bool, complete=lambda: asyncio.sleep(0)
        )
        contact = SimpleNamespace(api=self, bridge=self, mirror=mirror, resumed=[])
        self.instance.contact, self.minder, self.connected = contact, Minder(self.instance), True
        self.instance.save = lambda **_: self.instance.record()
        await resume.settle(self.instance, contact, list(self.instance.journal.owed))
        self.task = asyncio.create_task(self.minder.run())

    async def tail(self, _):
        inbox = events.inbox_of({}) | {"next-turn": list(self.queue)}
        return Tail(self.log[-self.page :], inbox, "", len(self.log) <= self.page)

    async def read_further(self, _, tail):
        tail.events = self.log[-len(tail.events) - self.page :]
        tail.whole = len(tail.events) == len(self.log)

    async def deliver(self, _, notice, front=(), back=(), *, wake):
        if first := [*([message(notice.id, "rebound")] if notice else []), *front]:
            self.splice(0, 0, first)
        if back:
            self.splice(len(self.queue), 0, list(back))
        if wake:
            self.wake()
