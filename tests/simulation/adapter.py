"""The adapter interface, and the bridge, on the DSH in memory."""

import asyncio

from dsh_rebound.dsh.api import updates
from dsh_rebound.dsh.api.adapter import PATIENCE_SECONDS, Adapter, Feed, Tail
from dsh_rebound.dsh.api.bridge import PROTOCOL, Bridge, Hello
from dsh_rebound.dsh.api.errors import DshTimedOut, DshUnreachable, NoLogin, SessionGone
from dsh_rebound.dsh.api.route import Route
from tests.simulation.dsh import message

TOKEN = "token"
LATENCY = 0.002


class MemoryFeed(Feed):
    def __init__(self, process):
        self.process, self.followed, self._updates = process, set(), asyncio.Queue()
        process.feeds.append(self)
        roots = [session.id for session in process.loaded]
        subagents = [
            updates.Subagent(name, s.id, "help", True)
            for s in process.loaded
            for name in s.subagents
        ]
        self._updates.put_nowait(updates.Listed(roots, subagents))

    def receive(self, update):
        if (
            isinstance(update, updates.Added | updates.Subagent | updates.StatusChanged)
            or update.session in self.followed
        ):
            self._updates.put_nowait(update)

    async def updates(self):
        while update := await self._updates.get():
            yield update

    def follow(self, session):
        def begin():
            self._updates.put_nowait(self.process.load(session).snapshot())
            self.followed.add(session)

        self.process.later(LATENCY, begin)

    def unfollow(self, session):
        self.followed.discard(session)

    async def answers(self, seconds):
        if self in self.process.feeds:
            await asyncio.wait([self.process.spawn(self.process.work(LATENCY))], timeout=seconds)
        return self in self.process.feeds and self.process.responsive

    def close(self):
        if self in self.process.feeds:
            self.process.feeds.remove(self)
            self._updates.put_nowait(None)


class MemoryAdapter(Adapter):
    def __init__(self, computer, address):
        super().__init__(Route(address))
        self.computer = computer

    async def ask(self, serve, seconds=30, *, login=True, may_be_lost=False):
        """A call that has timed out still takes effect when DSH thaws."""
        address = self.route.address
        if not (process := self.computer.at_port(address.port)):
            raise DshUnreachable(address, "refused")

        async def handle():
            await process.work(LATENCY)
            if login and not self.route.cookie:
                return NoLogin(address)
            return serve(process) if process.listening else DshUnreachable(address, "reset")

        task = process.spawn(handle())
        await asyncio.wait([task], timeout=seconds)
        if may_be_lost and self.computer.lose_answer():
            await asyncio.sleep(seconds)
            raise DshTimedOut(address, seconds)
        if not task.done():
            raise DshTimedOut(address, seconds)
        if task.cancelled():
            raise DshUnreachable(address, "reset")
        if isinstance(task.result(), Exception):
            raise task.result()
        return task.result()

    async def in_session(self, name, act):
        def serve(process):
            if name not in process.home.sessions:
                return SessionGone(name)
            return (
                act(process.load(name)) if process.ready else DshUnreachable(self.route.address, "")
            )

        return await self.ask(serve, may_be_lost=True)

    async def is_dsh(self):
        return await self.ask(lambda _: True, PATIENCE_SECONDS, login=False)

    async def log_in(self, token):
        if valid := await self.ask(lambda _: token == TOKEN, 5, login=False):
            self.route.cookie = "dsh-auth-x=y"
        return valid

    async def connect(self):
        process = await self.ask(lambda process: process, PATIENCE_SECONDS, login=False)
        if process.ready and not self.route.cookie:
            raise NoLogin(self.route.address)
        return MemoryFeed(process) if process.ready else None

    async def check_api(self):
        pass

    async def find_bridge(self):
        process = await self.ask(lambda process: process, PATIENCE_SECONDS, login=False)
        there = process.home.bridge and process.ready and self.route.cookie
        return MemoryBridge(self, process) if there else None

    async def await_ready(self):
        return False

    async def active_plugins(self):
        return await self.ask(lambda _: [])

    async def recent_sessions(self, count):
        return await self.ask(lambda process: list(process.home.sessions)[:count])

    async def tail(self, session):
        def read(process):
            if not (found := process.home.sessions.get(session)):
                return SessionGone(session)
            page = self.computer.page_size
            return Tail(found.log[-page:], found.snapshot().inbox, session, len(found.log) <= page)

        return await self.ask(read, may_be_lost=True)

    async def read_further(self, session, tail):
        log = await self.ask(lambda process: process.home.sessions[session].log)
        start = max(0, tail.events[0].seq - self.computer.page_size)
        tail.events[:0], tail.whole = log[start : tail.events[0].seq], start == 0

    async def say(self, session, key, text):
        sent = message(key, text=text, lane="next-step")
        await self.in_session(session, lambda loaded: loaded.prompt(sent))

    async def resend(self, session, sent, lost_file, *, first):
        again = type(sent)("next-step" if first else "next-turn", sent.raw)
        await self.in_session(session, lambda loaded: loaded.prompt(again))

    async def cancel(self, session):
        def cancel(loaded):
            self.computer.witness.we_cancel(loaded, as_user=True)
            loaded.end("stopped")

        await self.in_session(session, cancel)

    async def goal_armed(self, session):
        return False

    async def rearm_goal(self, session, *, paused_by_us):
        raise AssertionError("The DSH in memory has no goals.")

    async def terminals(self, session):
        return {}


class MemoryBridge(Bridge):
    def __init__(self, api, process):
        hello = Hello(
            PROTOCOL, process.boot_id, process.pid, process.port, 0, [], True, [], ends_turns=True
        )
        super().__init__(api.route, hello, None)
        self.api, self.process, self.began = api, process, process.began

    async def _ask(self, op, **fields):
        if op == "deliver":
            return await self.api.in_session(fields.pop("session"), lambda s: deliver(s, **fields))
        if op == "end":

            def end(session):
                self.api.computer.witness.we_cancel(session, as_user=False)
                session.end_for_restart(fields["turn"])

            return await self.api.in_session(fields["session"], end)
        if op == "calls":
            await asyncio.wait([self.process.exit], timeout=25)
        return await self.api.ask(lambda _: [])


def deliver(session, notice, front, back, wake):
    lane = "next-turn" if wake else "next-step"
    first = [*([message(notice.id, "rebound", notice.text, lane)] if notice else []), *front]
    delivered = session.process.__dict__.setdefault("delivered", set())
    first, back = (
        [m for m in part if (session.id, m.key) not in delivered] for part in (first, back)
    )
    waiting = {each.key for each in session.queue}
    for each in reversed(first):
        if each.key not in waiting:
            session.splice(each.lane, 0, 0, [each])
    for each in back:
        if each.key not in waiting:
            session.enqueue(each)
    delivered.update((session.id, each.key) for each in (*first, *back))
    if wake and (first or back):
        session.wake()
