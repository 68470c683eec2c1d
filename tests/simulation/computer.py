"""The computer in memory: processes, ports, a manager, and the rehearsal."""

import asyncio
import time
from types import SimpleNamespace

from dsh_rebound.base.processes import Pid
from dsh_rebound.dsh.address import Address
from dsh_rebound.dsh.api.bridge import Record
from dsh_rebound.dsh.process.command import Command, Launch
from dsh_rebound.dsh.process.listeners import Listener
from dsh_rebound.instance.system import System
from dsh_rebound.mechanisms.owner import Owner
from dsh_rebound.protocol.verdict import Finding, RehearsalStatus, Verdict
from tests.simulation import mechanisms
from tests.simulation.adapter import TOKEN, MemoryAdapter
from tests.simulation.dsh import Process

PORT = 3080
TRIAL_SECONDS = 4
MANAGER_RESTS = 1


class Computer(System):
    """Its tasks go on when the keeper is killed, as a launcher and a manager do."""

    def __init__(self, home, *, managed, page_size=10):
        self.home, self.managed, self.page_size = home, managed, page_size
        self.processes, self._tasks = [], set()
        self.manager_wants_it, self.launchers, self.answers_to_lose = False, [], 0
        self.good_edit, self.verdicts = 0, {}
        self.witness = SimpleNamespace(
            we_end=lambda _: None, we_start=lambda: None, we_cancel=lambda *_, **__: None
        )

    def spawn(self, work):
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def boot(self, port=PORT, profile="web", pid=None):
        self.processes.append(process := Process(self, port, profile, pid))
        return process

    def manager_start(self):
        self.manager_wants_it = True
        return None if self.processes else self.boot()

    def on_exit(self, process):
        self.processes.remove(process)
        if process.then:
            process.then()
        elif self.manager_wants_it:
            self.spawn(self._start_again())

    async def _start_again(self):
        await asyncio.sleep(MANAGER_RESTS)
        if self.manager_wants_it:
            self.manager_start()

    def at_port(self, port):
        return next((p for p in self.processes if p.listening and p.port == port), None)

    def with_pid(self, pid):
        return next((p for p in self.processes if pid and p.pid == pid.number), None)

    def lose_answer(self):
        self.answers_to_lose, lost = max(0, self.answers_to_lose - 1), self.answers_to_lose > 0
        return lost

    def _launch(self, process):
        command = Command(("dsh",), process.profile, (), ("--port", str(process.port)))
        return Launch(command, str(self.home.path), {"DSH_HOME": str(self.home.path)})

    # What the core asks

    def adapter(self, address):
        return MemoryAdapter(self, address)

    async def listening(self, address):
        await asyncio.sleep(0.001)
        return bool(self.at_port(address.port))

    async def behind(self, address, likely=None):
        await asyncio.sleep(0.01)
        if not (p := self.at_port(address.port)):
            return None
        pid, launch = Pid(p.pid, 0), self._launch(p)
        return Listener(pid, "dsh", "127.0.0.1", p.port, 3, p.number, launch, True, p.began)

    async def discover(self, known):
        await asyncio.sleep(0.01)
        unknown = [p for p in self.processes if p.listening and p.pid not in known]
        return [Address("http", "127.0.0.1", p.port) for p in unknown]

    async def dsh_on(self, home):
        await asyncio.sleep(0.01)
        return next(((Pid(p.pid, 0), self._launch(p)) for p in self.processes), None)

    def still_listens(self, listener):
        return any(p.listening and p.number == listener.socket for p in self.processes)

    def alive(self, pid):
        return bool(self.with_pid(pid))

    def launched_by_us(self, pid, folder):
        return False

    def output_files(self, pid):
        return []

    def bridge_record(self, home, port):
        if not (self.home.bridge and port in self.home.records):
            return None
        process, code = self.home.records[port]
        return Record(1, process.pid, process.boot_id, TOKEN if code is None else "", code)

    async def owner_of(self, address, listener):
        await asyncio.sleep(0.05)
        return Owner(name="supervisord", evidence="It says so.") if self.managed else None

    async def has_forgotten(self, owner):
        return False

    def mechanism(self, name, facts):
        kinds = {"in-place": mechanisms.InPlace, "relaunch": mechanisms.Relaunch}
        return kinds.get(name, mechanisms.Managed)(self, name, facts)

    def rehearser(self, launch, folder, settings, on_change):
        return Rehearser(self, launch, folder)


class Rehearser:
    status = RehearsalStatus(False, [], None, [], None, None)
    last_change = None

    def __init__(self, computer, launch, folder):
        self.computer, self.home, self.launch, self.folder = computer, computer.home, launch, folder

    async def gate(self, *, by_person):
        await asyncio.sleep(0.005)
        while self.home.edits != self.computer.good_edit:
            edit, broken = self.home.edits, self.home.broken
            if edit in self.computer.verdicts:
                return self.computer.verdicts[edit]
            await asyncio.sleep(TRIAL_SECONDS)
            findings = [Finding("plugin", "fatal", "crash", "smoke", 1, "boom")] * broken
            outcome = "fatal" if broken else "ok"
            self.computer.verdicts[edit] = Verdict(outcome, findings, [], time.time(), 0)
        return None

    async def still_holds(self, verdict_at):
        await asyncio.sleep(0.005)
        verdict = self.computer.verdicts.get(self.home.edits)
        return self.home.edits == self.computer.good_edit or (verdict and verdict.at == verdict_at)

    async def mark_good(self, began):
        if self.home.edited_at < began and not self.home.broken:
            self.computer.good_edit = self.home.edits

    async def take_stock(self):
        pass

    catch_up = watch = take_stock
