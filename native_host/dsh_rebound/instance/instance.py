"""One DSH that the keeper looks after: it feeds the state machine and runs its actions."""

import asyncio
import logging
import math
import time
from collections.abc import Coroutine
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

import msgspec

from dsh_rebound.base import files
from dsh_rebound.base.errors import ReboundError, our_fault
from dsh_rebound.base.redact import redact
from dsh_rebound.dsh.address import Address
from dsh_rebound.dsh.api.bridge import Bridge
from dsh_rebound.dsh.api.session import Session
from dsh_rebound.instance import journal, machine
from dsh_rebound.instance.connection import DshConnection
from dsh_rebound.instance.context import Context, Signal
from dsh_rebound.instance.history import History
from dsh_rebound.instance.home_lock import HomeLock
from dsh_rebound.instance.journal import Journal
from dsh_rebound.instance.machine import actions, events
from dsh_rebound.instance.machine.state import State
from dsh_rebound.instance.routes import Routes
from dsh_rebound.instance.tracker import ProcessTracker
from dsh_rebound.protocol.views import Problem
from dsh_rebound.rehearsal.rehearser import Rehearser
from dsh_rebound.rehearsal.trials.events import Patience

log = logging.getLogger(__name__)

_SAVE_DELAY_SECONDS = 0.05
_LONGEST_TIMER_SECONDS = 5
"""Timers stand still while the machine sleeps, and deadlines do not."""


class Performer(Protocol):
    """The packages above this one, which do what the state machine asks."""

    async def perform(self, instance: "Instance", action: actions.Action) -> events.Event | None:
        """Gives the action's result, if it has one."""

    async def attend(self, instance: "Instance", connection: DshConnection) -> None:
        """Serve a connection until DSH hangs up."""


class Instance:
    def __init__(
        self,
        context: Context,
        folder: Path,
        stored: Journal,
        performer: Performer,
        damage: ReboundError | None = None,
    ) -> None:
        self.context, self.folder, self.performer = context, folder, performer
        self.damage = damage
        """Set if the journal that was stored for this DSH could not be read."""
        self.history = History(folder, context.secrets)
        self.routes = Routes(stored.urls, stored.former_urls, context.system.adapter)
        self.process = ProcessTracker(context, folder, stored, self.notify_and_save, self.fault)
        self.conversations = stored.conversations()
        self.home_lock = HomeLock()
        self.changed = Signal()
        self.probe_requested = asyncio.Event()
        self.delivering = asyncio.Lock()
        self.answering: set[str] = set()
        """The bridge's calls that we are working on."""
        self._state = State(
            boot=stored.boot,
            boots=stored.boots,
            job=stored.job,
            pending=stored.pending,
            last=self.history.last,
        )
        self._connection: DshConnection | None = None
        self._rehearser: Rehearser | None = None
        self._probes_begun = 0
        self._probes_done: float = 0
        self._tasks: set[asyncio.Task[None]] = set()
        self._job_task: asyncio.Task[None] | None = None
        self._tick: asyncio.TimerHandle | None = None
        self._save_soon: asyncio.TimerHandle | None = None
        if stored.job and stored.job.committed and self.process.home:
            with suppress(ReboundError):  # the job's next action takes it, or says why not
                self.home_lock.try_take(self.process.home)

    @property
    def state(self) -> State:
        return self._state

    @property
    def connection(self) -> DshConnection | None:
        return self._connection

    @property
    def address(self) -> Address:
        return self.routes.main.route.address

    @property
    def sessions(self) -> dict[str, Session]:
        return self._connection.mirror.sessions if self._connection else {}

    @property
    def bridge(self) -> Bridge | None:
        return self._connection.bridge if self._connection else None

    @property
    def pid(self) -> int | None:
        if (listener := self.process.listener) and listener.launch:
            return listener.pid.number
        return self.bridge.hello.pid if self.bridge else None

    def title(self, session: str) -> str:
        loaded = self.sessions.get(session)
        return loaded.title if loaded else self.conversations.title(session)

    def rehearser(self) -> Rehearser | None:
        """None for a DSH whose files are not on this machine."""
        launch, context = self.process.last_launch()[0], self.context
        if not launch:
            return None
        if not self._rehearser:
            self._rehearser = context.system.rehearser(
                launch, self.folder / "rehearsal", lambda: context.settings().rehearsal, self.notify
            )
            self.spawn(self._watch_profile(self._rehearser))
        if self._rehearser.launch != launch:
            self._rehearser.launch = launch
        boot_seconds = context.settings().restart.boot_timeout_seconds
        self._rehearser.patience = Patience(boot_seconds=boot_seconds)
        return self._rehearser

    async def _watch_profile(self, rehearser: Rehearser) -> None:
        await self.context.started()
        await rehearser.watch()

    # The state machine

    def dispatch(self, event: events.Event) -> None:
        """The only way to change the state. Raises ReboundError if a request is refused."""
        before = self._state
        after, todo = machine.transition(before, event, time.time(), self.context.settings())
        self._state = after
        if after != before or todo:
            self._log(event, before, todo)
        for action in todo:
            self._run(action)
        if not after.job:
            self.home_lock.release()
        if (after.job and after.job.phase) != (before.job and before.job.phase):
            self.probe_requested.set()
        self._schedule_tick()
        if (bool(after.job), after.pending) != (bool(before.job), before.pending):
            self.try_save()  # no later keeper may repeat what has ended, or miss what has begun
            self.notify()
        elif after != before:
            self.notify_and_save()

    def _log(self, event: events.Event, before: State, todo: list[actions.Action]) -> None:
        old, new = before.summary(), self._state.summary()
        if old != new or todo:
            names = ", ".join(type(action).__name__ for action in todo) or "nothing"
            url, name = self.address.url, type(event).__name__
            log.info("%s %s: [%s] -> [%s]. To do: %s.", url, name, old, new, names)

    def _run(self, action: actions.Action) -> None:
        match action:
            case actions.PendResumes():
                self.conversations.pend_resumes(
                    planned=action.planned, request=action.request, certain=action.certain
                )
            case actions.TellCaller(request, problem):
                self.conversations.add_reply(
                    request, problem and self._redacted(problem), time.time()
                )
            case actions.AddToHistory(outcome):
                self.history.add(outcome)
                ending = f"{outcome.error.code}: {outcome.error.message}" if outcome.error else "ok"
                log.info("%s %s %s: %s", self.address.url, outcome.action, outcome.id[:8], ending)
            case actions.Halt() | actions.JobAction():
                if self._job_task:
                    self._job_task.cancel()
                is_step = isinstance(action, actions.JobAction)
                self._job_task = self.spawn(self._perform_for_job(action)) if is_step else None
            case _:
                self.spawn(self._perform(action))

    def _redacted(self, problem: Problem) -> Problem:
        return Problem(problem.code, redact(problem.message, self.context.secrets()))

    async def _perform(self, action: actions.Action) -> None:
        if result := await self.performer.perform(self, action):
            self.dispatch(result)

    async def _perform_for_job(self, action: actions.Action) -> None:
        try:
            result = await self.performer.perform(self, action)
        except ReboundError as error:
            result = events.Failed(Problem.of(error))
        except Exception as fault:
            result = events.Failed(Problem.of(our_fault(fault)))
        if result and asyncio.current_task() is self._job_task:
            self.dispatch(result)

    def _schedule_tick(self) -> None:
        if self._tick:
            self._tick.cancel()
        if deadline := machine.next_deadline(self._state):
            delay = min(max(deadline - time.time(), 0.001), _LONGEST_TIMER_SECONDS)
            self._tick = asyncio.get_running_loop().call_later(delay, self.dispatch, events.Tick())

    # Probes and the connection, which the monitor drives

    def begin_probe(self) -> None:
        self.probe_requested.clear()
        self._probes_begun += 1

    def end_probe(self, result: events.Probed, connection: DshConnection | None) -> None:
        self._probes_done, self._connection = self._probes_begun, connection
        self.dispatch(result)
        self.changed.fire()

    def disconnect(self) -> None:
        if self._connection:
            self._connection.ended = True
            self._connection.settled.set()
        self.try_save()
        self._connection = None
        self.dispatch(events.Disconnected())

    async def probe_now(self) -> None:
        """Make sure that the state is current. While we are connected, it is."""
        if not self._connection:
            wanted = self._probes_begun + 1
            self.probe_requested.set()
            await self.changed.until(lambda: self._connection or self._probes_done >= wanted)

    def offer(self, at: Address, cookies: dict[str, str]) -> None:
        """Take a route to this DSH, and any login that comes with it."""
        known, adapter = self.routes.urls, self.routes.add(at)
        if not (self._connection and self._connection.api is adapter):
            adapter.route.cookie = at.login_in(cookies) or adapter.route.cookie
        if known != self.routes.urls:
            self.notify_and_save()

    # Tasks and faults

    def spawn(self, work: Coroutine[Any, Any, object]) -> asyncio.Task[None]:
        """Run work in the background. Its failure affects this instance alone."""

        async def guarded() -> None:
            try:
                await work
            except ReboundError as error:
                log.info("%s %s", self.address.url, error.message)
            except Exception as fault:
                self.fault(fault)

        task = self.context.spawn(guarded())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: work.close())  # if it was cancelled before it began
        return task

    def fault(self, fault: Exception) -> ReboundError:
        """Log a bug of ours, and show it as this instance's problem."""
        known = self._state.fault
        error = our_fault(fault, logged=known.message if known else "")
        self.dispatch(events.Faulted(Problem.of(error)))
        return error

    def report_damage(self) -> None:
        """Refuse one request, so that nobody restarts in the belief that all is on record."""
        if damage := self.damage:
            self.damage = None
            self.notify()
            raise damage

    def close(self) -> None:
        self._probes_done = math.inf  # nobody is left waiting for one
        self.changed.fire()
        for pending in (*self._tasks, self._tick, self._save_soon):
            if pending:
                pending.cancel()
        self.home_lock.release()

    # Saving

    def notify(self) -> None:
        self.changed.fire()
        self.context.changed.fire()

    def notify_and_save(self) -> None:
        self.notify()
        if not self._save_soon:
            loop = asyncio.get_running_loop()
            self._save_soon = loop.call_later(_SAVE_DELAY_SECONDS, self.try_save)

    def save(self, *, durable: bool = False) -> None:
        if self._save_soon:
            self._save_soon.cancel()
            self._save_soon = None
        self.conversations.record(self.sessions.values(), time.time(), self._stopping_at())
        state, process = self._state, self.process
        stored = Journal(
            **msgspec.structs.asdict(self.conversations),
            urls=self.routes.urls,
            former_urls=self.routes.former,
            boot=state.boot,
            boots=state.boots,
            job=state.job,
            pending=state.pending,
            pid=process.pid,
            started=process.started,
            owner=process.owner,
        )
        files.save(journal.path(self.folder), stored, durable=durable)
        self.history.save()

    def _stopping_at(self) -> float | None:
        """What empties a queue from about then on is the stop, and not the user."""
        job = self._state.job
        if self._connection and self._connection.ended:
            return time.time()
        return job.steps[-1].at if job and job.phase == "stop" else None

    def try_save(self) -> None:
        try:
            self.save()
        except ReboundError as error:
            log.warning("%s", error.message)
