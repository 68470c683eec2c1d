"""DSH in memory: its sessions and its process. `tests/contract` holds it to what real DSH does."""

import asyncio
import itertools
import time

from dsh_rebound.dsh.api import events, updates
from dsh_rebound.dsh.api.events import Message

HEARS_AFTER = 0.05
OPENS_PORT_AFTER = 0.4
READY_AFTER = 0.5
EXITS_AFTER = 0.2


def message(key, kind="user", text=None, lane="next-turn"):
    content = [{"type": "text", "text": text or key}]
    return Message(lane, {"id": key, "source": {"kind": kind}, "content": content})


class Session:
    """Its log is on the home's disk, and it runs in whichever process has loaded it."""

    def __init__(self, name):
        self.id, self.log, self.process = name, [], None
        self.inbox = {"next-step": [], "next-turn": []}
        self.turn, self.running, self.taken = 0, False, []
        self.call_since = None
        self.jobs, self.subagents, self.cut_work = {}, {}, []
        """When each began, by its ID, and the IDs of those that a stop has ended."""

    def append(self, kind, *fields, **more):
        event = kind(len(self.log), time.time(), *fields, **more)
        self.log.append(event)
        if self.process:
            self.process.tell(updates.Logged(self.id, event))

    def of_kind(self, kind):
        return [event for event in self.log if isinstance(event, kind)]

    @property
    def queue(self):
        return [*self.inbox["next-step"], *self.inbox["next-turn"]]

    @property
    def heard(self):
        return [event.message for event in self.of_kind(events.Heard)]

    @property
    def messages(self):
        """All that have run or are about to."""
        return [*self.heard, *self.taken, *self.queue]

    def splice(self, lane, start, count, inserted=(), discarded=False):
        inserted = tuple(Message(lane, each.raw) for each in inserted)
        removed = self.inbox[lane][start : start + count]
        self.inbox[lane][start : start + count] = inserted
        if removed or inserted:
            self.append(events.Splice, lane, start, len(removed), inserted, discarded)
        return removed

    def enqueue(self, sent):
        self.splice(sent.lane, len(self.inbox[sent.lane]), 0, [sent])

    def prompt(self, sent):
        if sent.key not in [known.key for known in self.messages]:
            self.enqueue(sent)
            self.wake()

    def delete(self, queued):
        self.splice(queued.lane, self.inbox[queued.lane].index(queued), 1, discarded=True)

    def wake(self):
        if not self.running and self.queue:
            self.turn, self.running = self.turn + 1, True
            self.append(events.TurnStart, self.turn)
            self.taken = self.splice("next-step", 0, 99) + self.splice("next-turn", 0, 1)
            self.process.later(HEARS_AFTER, self.hear)

    def hear(self):
        for heard in self.taken:
            self.append(events.Heard, heard)
        if self.taken:
            self.process.tell(updates.AnswerBegan(self.id))
        self.taken = []

    def call_tool(self):
        if self.running and not self.call_since:
            self.hear()
            self.call_since = time.time()
            self.append(events.Said, "")
            self.append(events.ToolCall, f"call {self.turn}", "bash", "{}")

    def start_work(self, kind):
        """A background job or a subagent, which outlasts the turn that starts it."""
        if not self.running:
            return
        self.hear()
        name = f"{kind}-{self.id}{len(self.log)}."
        self.append(events.ToolCall, name, f"start_{kind}", name)
        if kind == "job":
            self.jobs[name] = time.time()
            self.append(events.JobChange, name, "sleep", name)
        else:
            self.subagents[name] = time.time()
            self.process.tell(updates.Subagent(name, self.id, "help", True))
            self.append(events.SubagentStarted, name, "help")
        self.append(events.ToolResult, name, "succeeded", name)

    def finish_work(self):
        """DSH wakes the conversation with the result."""
        if self.jobs:
            name = self.jobs.popitem()[0]
            self.append(events.JobChange, name, None)
            self.prompt(message(f"result of {name}", "job"))
        elif self.subagents:
            name = self.subagents.popitem()[0]
            self.process.tell(updates.StatusChanged(name, False))
            result = message(f"result of {name}", "subagent-settled")
            result.raw["source"]["senderSessionId"] = name
            self.prompt(result)

    def end_for_restart(self, turn):
        if self.running and self.turn == turn:
            self.end("interrupted", "", None, "", "unknown", kept_answer=True)

    def end(self, ending, *error, **more):
        if not self.running:
            return
        self.hear()
        if self.call_since:
            self.append(events.ToolResult, f"call {self.turn}", "succeeded", f"{self.turn}")
        self.append(events.Said, f"answer {len(self.log)}")
        self.running, self.call_since = False, None
        self.append(events.TurnEnd, self.turn, ending, *error, **more)
        if ending == "completed":
            self.wake()

    def unload(self, *, clean):
        """A clean stop throws the queue away. A kill leaves it on the disk."""
        self.process = None
        for lane in self.inbox if clean else ():
            self.splice(lane, 0, 99, discarded=True)
        if self.running:
            self.append(events.TurnEnd, self.turn, "interrupted")
        self.running, self.taken, self.call_since = False, [], None
        self.cut_work += [*self.jobs, *self.subagents]
        self.jobs, self.subagents = {}, {}

    def snapshot(self):
        return updates.Snapshot(
            self.id,
            seq=len(self.log) - 1,
            title=self.id,
            turn=self.turn,
            recent=list(self.log),
            truncated=False,
            inbox={lane: list(waiting) for lane, waiting in self.inbox.items()},
            has_goal=False,
            answer=None,
        )


class Home:
    def __init__(self, path, *, bridge):
        self.path, self.bridge = path, bridge
        self.sessions = {}
        self.broken, self.edits, self.edited_at = False, 0, 0
        self.records = {}
        """What the bridge has left, by port."""

    def session(self, name):
        return self.sessions.setdefault(name, Session(name))


class Process:
    """One boot. A restart in place makes another with the same PID."""

    _numbers = itertools.count(1)

    def __init__(self, computer, port, profile, pid=None):
        self.computer, self.home, self.port, self.profile = computer, computer.home, port, profile
        self.number = next(self._numbers)
        self.pid, self.began = pid or 1000 + self.number, time.time()
        self.boot_id = f"{self.number}-boot"
        self.listening = self.ready = self.was_ready = self.leaving = False
        self.thawed, self.exit = asyncio.Event(), asyncio.get_running_loop().create_future()
        self.thawed.set()
        self.feeds, self._tasks, self.then = [], set(), None
        self.spawn(self._boot(self.home.broken))

    def __repr__(self):
        return f"<DSH {self.number} on {self.port}>"

    @property
    def alive(self):
        return not self.exit.done()

    @property
    def responsive(self):
        return self.ready and self.thawed.is_set()

    @property
    def loaded(self):
        return [session for session in self.home.sessions.values() if session.process is self]

    def spawn(self, work):
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def work(self, seconds):
        await asyncio.sleep(seconds)
        await self.thawed.wait()

    def later(self, seconds, function):
        async def wait():
            await self.work(seconds)
            if self.ready:
                function()

        self.spawn(wait())

    async def _boot(self, broken):
        await self.work(OPENS_PORT_AFTER)
        if self.computer.at_port(self.port):
            self._exit(1)
            return
        self.listening = not self.leaving
        await self.work(READY_AFTER)
        if broken:
            self._exit(1)
            return
        self.ready = self.was_ready = not self.leaving
        self.home.records[self.port] = (self, None)

    def load(self, name):
        session = self.home.session(name)
        if session.process is not self:
            assert session.process is None, "Two processes have one session."
            if session.log:
                session.append(events.Loaded)
            session.process = self
            self.tell(updates.Added(name))
        return session

    def tell(self, update):
        for feed in self.feeds:
            feed.receive(update)

    def terminate(self, code=0):
        """SIGTERM, or with 130 Ctrl-C. A frozen process acts on it once it is thawed."""

        async def leave():
            await self.work(0)
            if not self.leaving:
                self.leaving = True
                self._close(clean=True)
                await self.work(EXITS_AFTER)
                self._exit(code)

        if self.alive:
            self.spawn(leave())

    def kill(self):
        if self.alive:
            self.then = None
            self._exit(137)

    def _close(self, *, clean):
        self.listening = self.ready = False
        for feed in list(self.feeds):
            feed.close()
        for session in self.loaded:
            session.unload(clean=clean)

    def _exit(self, code):
        self._close(clean=False)
        self.exit.set_result(code)
        if code != 137:
            self.home.records[self.port] = (self, code)
        for task in self._tasks:
            task.cancel()
        self.computer.on_exit(self)
