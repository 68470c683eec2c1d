"""One boot of the user's own DSH on a scratch home. It blocks, so it is run in a thread."""

import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, suppress

import psutil

from dsh_rebound.base import files
from dsh_rebound.base.errors import ReboundError
from dsh_rebound.rehearsal.trials import confine
from dsh_rebound.rehearsal.trials.plan import Plan, prepare
from dsh_rebound.rehearsal.trials.probe_reader import ProbeEventReader, Run
from dsh_rebound.rehearsal.trials.scratch import Scratch, scratch_folder

_POLL_SECONDS = 0.03
_OUTPUT_KEPT = 1 << 20


def _process_tree(process: subprocess.Popen[bytes]) -> list[psutil.Process]:
    with suppress(psutil.Error):
        if process.poll() is None:
            leader = psutil.Process(process.pid)
            return [leader, *leader.children(recursive=True)]
    return []


def _cpu_seconds(process: subprocess.Popen[bytes]) -> float:
    """The processor time of DSH, which is the first process in the tree that is not bubblewrap."""
    for member in _process_tree(process):
        with suppress(psutil.Error):
            if member.name() != "bwrap":
                return float(sum(member.cpu_times()[:2]))
    return 0


def _end(process: subprocess.Popen[bytes]) -> None:
    tree = _process_tree(process)
    for member in reversed(tree):
        with suppress(psutil.Error):
            member.kill()
    if sys.platform != "win32":
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def boot(plan: Plan, cancelled: threading.Event) -> Run:
    try:
        with scratch_folder() as root, ExitStack() as stack:
            scratch = Scratch(root, plan.launch, plan.tool)
            command, descriptors = prepare(plan, scratch), tuple[int, ...]()
            if plan.tool:
                words, descriptors = stack.enter_context(
                    confine.prefix(plan.tool, scratch.confinement())
                )
                command = [*words, *command]
            if plan.background and (nice := shutil.which("nice", path=os.defpath)):
                command = [nice, "-n", "10", *command]
            # Opened before the boot, because a plugin could replace these files with links.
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
            reader = ProbeEventReader(plan, events, scratch)
            while True:
                reader.run.code = process.poll()
                reader.read()
                if reader.run.code is not None or reader.should_give_up(
                    lambda: _cpu_seconds(process)
                ):
                    break
                if os.fstat(output.fileno()).st_size > 16 * _OUTPUT_KEPT:
                    kept = files.tail(output, _OUTPUT_KEPT)
                    output.truncate(0)
                    os.write(output.fileno(), kept)
                if cancelled.wait(_POLL_SECONDS):
                    raise ReboundError("cancelled", "The rehearsal was cancelled.")
            run = reader.run
            run.seconds_up = time.monotonic() - (reader.ready_at or time.monotonic())
            run.output = scratch.outside(files.tail(output, _OUTPUT_KEPT).decode(errors="replace"))
            return run
    except OSError as error:
        raise ReboundError(
            "cannot_rehearse", f"A trial boot could not be set up: {error}"
        ) from error
