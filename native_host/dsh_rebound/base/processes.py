"""Naming a process so that a reused PID can't be mistaken for it."""

import sys
import time
from contextlib import suppress
from typing import Self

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
