"""Naming a process so that a reused PID can't be mistaken for it, and starting detached ones."""

import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Self

import msgspec
import psutil


class Pid(msgspec.Struct, frozen=True):
    number: int
    started: float

    @classmethod
    def of(cls, process: psutil.Process) -> Self:
        # Linux derives start times from its boot time, which moves when the clock is set.
        since = psutil.boot_time() if psutil.LINUX else 0
        return cls(process.pid, round(process.create_time() - since, 2))

    @property
    def began(self) -> float:
        """By the clock. Linux's own figure can be a second early, as its boot time is rounded."""
        if sys.platform == "linux":
            return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + self.started
        return self.started

    def process(self) -> psutil.Process | None:
        """The process, if it is still the same one and has not finished."""
        if self.number > 0:
            with suppress(psutil.Error, OverflowError):
                process = psutil.Process(self.number)
                # A main thread turns zombie while its other threads still hold the files.
                done = process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1
                if not done and Pid.of(process) == self:
                    return process
        return None


def environment(process: psutil.Process) -> dict[str, str]:
    """Empty where the system won't say."""
    try:
        return process.environ()
    except (psutil.Error, OSError):
        return {}


def detach(command: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
    """Start a program that outlives us, our terminal and the browser."""
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    options = quiet | options
    if sys.platform == "win32":
        # With no console at all, each of its children would flash a window.
        flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
        with suppress(PermissionError):  # a job may forbid leaving it
            leave = flags | subprocess.CREATE_BREAKAWAY_FROM_JOB
            return subprocess.Popen(command, creationflags=leave, **options)
        return subprocess.Popen(command, creationflags=flags, **options)
    return subprocess.Popen(command, start_new_session=True, **options)


def python_module(name: str) -> list[str]:
    """The command that runs one of our modules, whatever lies in the current folder."""
    return [sys.executable, "-P", "-m", f"dsh_rebound.{name}"]
