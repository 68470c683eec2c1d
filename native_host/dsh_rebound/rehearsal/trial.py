"""One boot of the user's own DSH on a scratch home. It blocks, so it is run in a thread."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO

import msgspec
import psutil

from dsh_rebound.dsh import boot_output
from dsh_rebound.dsh.command import Launch
from dsh_rebound.dsh.profile import BRIDGE_ID, Layout, Plugin, without_bundles
from dsh_rebound.errors import ReboundError
from dsh_rebound.rehearsal import confine
from dsh_rebound.rehearsal.candidate import Candidate
from dsh_rebound.rehearsal.events import Event, Patience, Starting, beats_allowed
from dsh_rebound.rehearsal.inputs import Inputs
from dsh_rebound.rehearsal.scratch import Scratch, scratch_folder

_POLL_SECONDS = 0.03
_OUTPUT_KEPT = 1 << 20
_MOST_EVENTS = 20_000


class Plan(msgspec.Struct, frozen=True):
    launch: Launch
    inputs: Inputs
    tool: confine.Tool | None
    rounds: int
    smoke_ms: int
    patience: Patience
    candidate: Candidate | None = None
    off: frozenset[str] = frozenset()
    config: dict[Path, str | None] | None = None
    """Other config files than those on disk."""
    background: bool = False

    @property
    def plugins(self) -> dict[str, Plugin]:
        extra = self.candidate.plugins if self.candidate else []
        return self.inputs.profile.plugins | {plugin.id: plugin for plugin in extra}


class Run(msgspec.Struct):
    events: list[Event] = []
    output: str = ""
    code: int | None = None
    """None if it had to be ended."""
    stuck: list[Starting] = []
    spinning: bool = False
    seconds_up: float = 0
    """From the end of the boot to the end of the process."""


def _app_arguments(launch: Launch) -> Iterator[str]:
    words = iter(launch.command.app)
    for word in words:
        if word in ("--host", "--port"):
            next(words, None)
        elif not word.startswith(("--host=", "--port=", "--no-open")):
            yield word
    yield from ("--no-open", "--port", "0")


def _spellings(plan: Plan, plugin: Plugin, scratch: Scratch) -> list[str]:
    found = [*map(str, plugin.files), *plan.inputs.owned.get(plugin.id, ())]
    if plugin.root is not None:
        root = f"{plugin.root}{os.sep}"
        found = [root, *(path for path in found if not path.startswith(root))]
    return list(dict.fromkeys(map(scratch.inside, found)))[:200]


def _prepare(plan: Plan, scratch: Scratch) -> list[str]:
    """Fill the scratch folder and give DSH's command line."""
    layout, inputs, candidate = Layout(plan.launch), plan.inputs, plan.candidate
    config = dict(plan.config or inputs.config)
    off = [plugin for plugin in plan.plugins.values() if plugin.id in plan.off]
    if (manifest := config.get(layout.manifest)) is not None:
        nameless = {plugin.bundle for plugin in off if plugin.bundle and plugin.anonymous}
        config[layout.manifest] = without_bundles(manifest, nameless)
    needed = [*inputs.program, *layout.overlays]
    needed += [file for plugin in plan.plugins.values() for file in plugin.files]
    needed += [Path(path) for path in inputs.changed_at if Path(path).is_relative_to(layout.home)]
    scratch.fill(
        config,
        [path for path in needed if path not in config or path in layout.overlays],
        candidate,
    )

    plugins = [
        {
            "id": plugin.id,
            "module": plugin.module,
            "anonymous": plugin.anonymous,
            "paths": _spellings(plan, plugin, scratch),
        }
        for plugin in plan.plugins.values()
    ]
    probe, plan_file = scratch.root / "probe.cjs", scratch.root / "plan.json"
    shutil.copy(Path(__file__).with_name(probe.name), probe)
    script = {"rounds": plan.rounds, "smokeMs": plan.smoke_ms, "confined": plan.tool is not None}
    plan_file.write_text(
        json.dumps(script | {"events": str(scratch.root / "events"), "plugins": plugins})
    )

    rows: list[object] = []
    if candidate and not candidate.patches:
        rows += [
            {"insert": [{"id": p.id, "name": scratch.inside(p.module)}]} for p in candidate.plugins
        ]
    rows += [{"id": name, "disabled": True} for name in (BRIDGE_ID, *sorted(plan.off))]
    file, argument = json.dumps(str(probe)), json.dumps(str(plan_file))
    attach = (
        f"process.getBuiltinModule('module').createRequire({file})({file}).attach(ctx, {argument})"
    )
    probe_row = (
        f"{{id: dsh-rebound-probe, name: 'cordis:group', disabled: !!js {json.dumps(attach)}}}"
    )
    overlay = scratch.root / "overlay.yml"
    overlay.write_text(
        "".join(f"- {json.dumps(row)}\n" for row in rows) + f"- insert: [{probe_row}]\n"
    )

    patches = [scratch.inside(str(path)) for path in layout.overlays]
    patches += map(str, (*(candidate.patches if candidate else ()), overlay))
    first, *flags = plan.launch.command.program
    return [
        str(inputs.program[0]) if Path(first).name == first else first,
        *(flag for flag in flags if not flag.startswith("--inspect")),
        *("--profile", layout.name),
        *(word for patch in patches for word in ("--patch", patch)),
        *_app_arguments(plan.launch),
    ]


def _family(process: subprocess.Popen[bytes]) -> list[psutil.Process]:
    with suppress(psutil.Error):
        if process.poll() is None:
            leader = psutil.Process(process.pid)
            return [leader, *leader.children(recursive=True)]
    return []


def _cpu_seconds(process: subprocess.Popen[bytes]) -> float:
    """Of DSH itself, which is the oldest member that is not bubblewrap."""
    for member in _family(process):
        with suppress(psutil.Error):
            if member.name() != "bwrap":
                return float(sum(member.cpu_times()[:2]))
    return 0


def _end(process: subprocess.Popen[bytes]) -> None:
    family = _family(process)
    for member in reversed(family):
        with suppress(psutil.Error):
            member.kill()
    if sys.platform != "win32":
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()


class _Follower:
    """Reads the probe's events as they come, and decides when waiting is pointless."""

    def __init__(self, plan: Plan, events: BinaryIO, scratch: Scratch) -> None:
        self.run = Run()
        self.ready_at: float | None = None
        self._plan, self._file, self._scratch = plan, events, scratch
        self._partial = b""
        self._online: set[str] = set()
        self._starting: list[Starting] = []
        self._entered: str | None = None
        self._quiet = 0
        self._heard = self._stage_began = self._sampled = time.monotonic()
        self._cpu_at_silence: float | None = None

    def read(self) -> None:
        *lines, self._partial = (self._partial + self._file.read(4 << 20)).split(b"\n")
        self._partial = self._partial[-(4 << 20) :]
        for line in lines:
            with suppress(msgspec.DecodeError, UnicodeError):
                self._take(msgspec.json.decode(line, type=Event))

    def _wait(self, starting: list[Starting]) -> object:
        """When this changes, something has moved on, and the count of quiet beats starts again."""
        allowed = beats_allowed(starting, self._online, self._plan.patience)
        return allowed, [(each.plugin, each.stage) for each in starting]

    def _take(self, event: Event) -> None:
        self._heard, self._cpu_at_silence = time.monotonic(), None
        self._entered = event.plugin if event.type == "enter" else None
        if event.type == "beat":
            same = self._wait(event.starting) == self._wait(self._starting)
            self._quiet = self._quiet + event.quiet if same else 0
            self._starting = event.starting
        elif event.type not in ("enter", "leave") and len(self.run.events) < _MOST_EVENTS:
            text = self._scratch.outside(boot_output.plain_paths(event.text))
            items = [self._scratch.outside(item) for item in event.items]
            self.run.events.append(msgspec.structs.replace(event, text=text, items=items))
        if event.type == "online" and event.plugin:
            self._online.add(event.plugin)
        elif event.type == "stage":
            self._stage_began, self._starting = self._heard, []
            self.ready_at = self.ready_at or self._heard

    def hopeless(self, process: subprocess.Popen[bytes]) -> bool:
        now, patience = time.monotonic(), self._plan.patience
        if now - max(self._heard, self._sampled) > 0.5:
            self._sampled, used = now, _cpu_seconds(process)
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


def _tail(output: BinaryIO) -> bytes:
    size = output.seek(0, os.SEEK_END)
    output.seek(max(0, size - _OUTPUT_KEPT))
    return output.read(_OUTPUT_KEPT)


def boot(plan: Plan, cancelled: threading.Event) -> Run:
    try:
        with scratch_folder() as root, ExitStack() as stack:
            scratch = Scratch(root, plan.launch, plan.tool)
            command, descriptors = _prepare(plan, scratch), tuple[int, ...]()
            if plan.tool:
                words, descriptors = stack.enter_context(confine.prefix(plan.tool, scratch.cell()))
                command = [*words, *command]
            if plan.background and (nice := shutil.which("nice", path=os.defpath)):
                command = [nice, "-n", "10", *command]
            # Opened first: once the plugins run, these names can lead anywhere.
            events = stack.enter_context((root / "events").open("a+b"))
            output = stack.enter_context((root / "output").open("a+b"))
            process = subprocess.Popen(
                command,
                cwd=plan.launch.cwd,
                env=scratch.environment(),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=descriptors,
                start_new_session=True,
            )
            stack.callback(_end, process)
            follower = _Follower(plan, events, scratch)
            while True:
                follower.run.code = process.poll()
                follower.read()
                if follower.run.code is not None or follower.hopeless(process):
                    break
                if os.fstat(output.fileno()).st_size > 16 * _OUTPUT_KEPT:
                    kept = _tail(output)
                    output.truncate(0)
                    os.write(output.fileno(), kept)
                if cancelled.wait(_POLL_SECONDS):
                    raise ReboundError("cancelled", "The rehearsal was cancelled.")
            run = follower.run
            run.seconds_up = time.monotonic() - (follower.ready_at or time.monotonic())
            run.output = scratch.outside(_tail(output).decode(errors="replace"))
            return run
    except OSError as error:
        raise ReboundError(
            "cannot_rehearse", f"A trial boot could not be set up: {error}"
        ) from error
