"""Reading the probe's events as they come, and deciding when to stop waiting."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import BinaryIO

import msgspec

from dsh_rebound.dsh.process import boot_output
from dsh_rebound.rehearsal.trials.events import Event, Starting, beats_allowed
from dsh_rebound.rehearsal.trials.plan import Plan
from dsh_rebound.rehearsal.trials.scratch import Scratch

_MOST_EVENTS = 20_000


class Run(msgspec.Struct):
    events: list[Event] = []
    output: str = ""
    code: int | None = None
    """DSH's exit code. None if it had to be killed."""
    stuck: list[Starting] = []
    spinning: bool = False
    seconds_up: float = 0
    """From the end of the boot to the end of the process."""


class ProbeEventReader:
    def __init__(self, plan: Plan, events: BinaryIO, scratch: Scratch) -> None:
        self.run = Run()
        self.ready_at: float | None = None
        self._plan, self._file, self._scratch = plan, events, scratch
        self._partial = b""
        self._online: set[str] = set()
        self._starting: list[Starting] = []
        self._entered: str | None = None
        self._quiet = 0
        self._last_event_at = self._stage_began = self._sampled = time.monotonic()
        self._cpu_at_silence: float | None = None

    def read(self) -> None:
        *lines, self._partial = (self._partial + self._file.read(4 << 20)).split(b"\n")
        self._partial = self._partial[-(4 << 20) :]
        for line in lines:
            with suppress(msgspec.DecodeError, UnicodeError):
                self._take(msgspec.json.decode(line, type=Event))

    def _waiting_for(self, starting: list[Starting]) -> object:
        """What DSH is waiting for. When it changes, the count of quiet beats starts again."""
        allowed = beats_allowed(starting, self._online, self._plan.patience)
        return allowed, [(each.plugin, each.stage) for each in starting]

    def _take(self, event: Event) -> None:
        self._last_event_at, self._cpu_at_silence = time.monotonic(), None
        self._entered = event.plugin if event.type == "enter" else None
        if event.type == "beat":
            same = self._waiting_for(event.starting) == self._waiting_for(self._starting)
            self._quiet = self._quiet + event.quiet if same else 0
            self._starting = event.starting
        elif event.type not in ("enter", "leave") and len(self.run.events) < _MOST_EVENTS:
            text = self._scratch.outside(boot_output.plain_paths(event.text))
            items = [self._scratch.outside(item) for item in event.items]
            self.run.events.append(msgspec.structs.replace(event, text=text, items=items))
        if event.type == "online" and event.plugin:
            self._online.add(event.plugin)
        elif event.type == "stage":
            self._stage_began, self._starting = self._last_event_at, []
            self.ready_at = self.ready_at or self._last_event_at

    def should_give_up(self, cpu_seconds: Callable[[], float]) -> bool:
        now, patience = time.monotonic(), self._plan.patience
        if now - max(self._last_event_at, self._sampled) > 0.5:
            self._sampled, used = now, cpu_seconds()
            if self._cpu_at_silence is None:
                self._cpu_at_silence = used
            self.run.spinning = used - self._cpu_at_silence > patience.spin_cpu_seconds
            self.run.spinning &= bool(self.run.events)  # Before that, only DSH's own code runs.
        allowed = beats_allowed(self._starting, self._online, patience)
        late = now - self._stage_began > patience.boot_seconds + self._plan.smoke_ms / 1000
        if self.run.spinning or late or (allowed is not None and self._quiet >= allowed):
            if self._entered:
                self.run.stuck = [Starting(self._entered, "apply")]
            elif not self.run.spinning:
                self.run.stuck = self._starting
            return True
        return any(event.type == "unsupported" for event in self.run.events[-3:])
