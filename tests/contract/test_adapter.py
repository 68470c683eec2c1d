"""What the core relies on in a DSH. The real one and the simulation's must both do it."""

import asyncio
import signal
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from dsh_rebound.dsh import address
from dsh_rebound.dsh.api import events
from dsh_rebound.dsh.api.bridge import Notice
from dsh_rebound.dsh.api.errors import DshTimedOut, DshUnreachable, NoLogin, SessionGone
from dsh_rebound.dsh.api.mirror import Mirror
from dsh_rebound.instance.system import System
from tests.simulation.adapter import TOKEN
from tests.simulation.clock import VirtualLoop
from tests.simulation.computer import PORT, Computer
from tests.simulation.dsh import Home, message
from tests.support.world import World


class Real:
    def __init__(self, stack):
        self.world = stack.enter_context(World())
        self.world.install_bridge()
        (self.world.home / "rebound/keeper.json").unlink()  # no keeper but the test
        self.world.kill(self.world.keeper())
        self.api, self.run = System().adapter(address.parse(self.world.url)), asyncio.run

    async def start(self):
        self.process = self.world.start()
        self.token = self.world.token

    def mid_answer(self, *queued):
        return self.world.mid_answer(*queued)

    def finish_turns(self, _):
        self.world.release.set()

    def freeze(self, frozen):
        self.process.send_signal(signal.SIGSTOP if frozen else signal.SIGCONT)

    async def end(self, *, clean):
        await asyncio.sleep(0.5)  # DSH saves a moment late
        self.process.send_signal(signal.SIGTERM if clean else signal.SIGKILL)
        self.process.wait()


class InMemory:
    token = TOKEN

    def __init__(self, stack):
        loop, self.computer = VirtualLoop(), Computer(Home(None, bridge=True), managed=False)
        stack.callback(loop.finish)
        self.api, self.run = self.computer.adapter(address.parse(f"127.0.0.1:{PORT}")), loop.run

    async def start(self):
        self.process = self.computer.boot()
        await asyncio.sleep(1)

    def mid_answer(self, *queued):
        session = self.process.load("session")
        for text in ("SLOW", *queued):
            session.prompt(message(text))
        session.hear()
        return session.id

    def finish_turns(self, name):
        while (session := self.process.load(name)).running:
            session.end("completed")

    def freeze(self, frozen):
        self.process.thawed.clear() if frozen else self.process.thawed.set()

    async def end(self, *, clean):
        self.process.terminate() if clean else self.process.kill()
        await self.process.exit


@pytest.fixture(params=[InMemory, pytest.param(Real, marks=pytest.mark.real)])
def dsh(request):
    with ExitStack() as stack:
        yield request.param(stack)


async def begin(dsh):
    await dsh.start()
    assert await dsh.api.log_in(dsh.token)


async def eventually(test):
    async with asyncio.timeout(60):
        while not (found := await value if asyncio.iscoroutine(value := test()) else value):
            await asyncio.sleep(0.05)
    return found


def texts(messages):
    return [m.raw["content"][0]["text"] for m in messages if m.source in ("user", "rebound")]


async def whole(api, session):
    tail = await api.tail(session)
    while not tail.whole:
        await api.read_further(session, tail)
    return SimpleNamespace(
        queue=texts([*tail.inbox["next-step"], *tail.inbox["next-turn"]]),
        heard=texts(e.message for e in tail.events if isinstance(e, events.Heard)),
        endings=[e.ending for e in tail.events if isinstance(e, events.TurnEnd)],
    )


async def hears(dsh, session, count):
    async def enough():
        dsh.finish_turns(session)
        heard = (await whole(dsh.api, session)).heard
        return len(heard) >= count and heard

    return await eventually(enough)


async def mirror_of(dsh):
    mirror, faults = Mirror(await dsh.api.connect()), []
    observer = SimpleNamespace(on_change=lambda *_: None, on_text=lambda _: None)
    task = asyncio.create_task(mirror.run(observer, faults.append))
    await eventually(mirror.complete)
    assert not faults
    return mirror, task


def test_no_is_told_from_silence_and_from_absence(dsh):
    async def scenario():
        await dsh.start()
        assert await dsh.api.is_dsh() and not await dsh.api.log_in("wrong")
        with pytest.raises(NoLogin):
            await dsh.api.connect()
        assert await dsh.api.log_in(dsh.token)
        with pytest.raises(SessionGone):
            await dsh.api.tail("session-00000000-0000-4000-8000-000000000000")
        feed = await dsh.api.connect()

        dsh.freeze(True)
        assert not await feed.answers(0.2)
        with pytest.raises(DshTimedOut):
            await dsh.api.connect()
        dsh.freeze(False)
        assert await feed.answers(30)

        await dsh.end(clean=True)
        with pytest.raises(DshUnreachable):
            await dsh.api.is_dsh()
        feed.close()

    dsh.run(scenario())


@pytest.mark.parametrize("clean", [True, False], ids=["clean stop", "kill"])
def test_a_stop_cuts_the_turn_and_only_a_clean_one_drops_the_queue(dsh, clean):
    async def scenario():
        await begin(dsh)
        session, before = dsh.mid_answer("one", "two"), (await dsh.api.find_bridge()).hello.boot_id
        mirror, following = await mirror_of(dsh)
        seen = mirror.sessions[session]
        assert (seen.running, seen.turn, texts(seen.queue)) == (True, 1, ["one", "two"])

        await dsh.end(clean=clean)
        await following
        assert (seen.running, texts(seen.queue)) == (True, ["one", "two"])
        await dsh.start()

        log, bridge = await whole(dsh.api, session), await dsh.api.find_bridge()
        assert (log.endings, log.queue) == (["interrupted"], [] if clean else ["one", "two"])
        assert bridge.hello.boot_id != before and not (await mirror_of(dsh))[0].sessions
        assert await dsh.api.recent_sessions(5) == [session]

        for _ in range(2):  # as after a call that timed out
            notice = Notice("rebound-1", "summary", "notice")
            await bridge.deliver(session, notice, seen.queue, wake=True)
        assert await hears(dsh, session, 4) == ["SLOW", "notice", "one", "two"]

    dsh.run(scenario())


def test_a_stop_keeps_the_queue_and_our_words_go_ahead_of_it_once(dsh):
    async def scenario():
        await begin(dsh)
        session = dsh.mid_answer("queued")
        mirror, _ = await mirror_of(dsh)

        await dsh.api.cancel(session)
        await eventually(lambda: mirror.sessions[session].stopped)
        assert (await whole(dsh.api, session)).queue == ["queued"]

        await dsh.api.say(session, "rebound-1", "notice")
        assert await hears(dsh, session, 3) == ["SLOW", "notice", "queued"]
        await dsh.api.say(session, "rebound-1", "notice")
        await dsh.api.say(session, "rebound-2", "last")
        assert (await hears(dsh, session, 4))[3:] == ["last"]

    dsh.run(scenario())
