"""An event loop whose clock jumps to the next timer, so that minutes pass in milliseconds."""

import asyncio
import selectors
from contextlib import contextmanager
from unittest import mock

EPOCH = 1_000_000_000.0
"""Earlier than any file's real time, so that no journal seems old."""


class _Jumping(selectors.SelectSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "Everything waits for something that will never come."
        self.now += timeout
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._clock = _Jumping()
        super().__init__(self._clock)
        self._clock_resolution = 1e-6  # or a wait could be too short to move the wall clock

    def time(self):
        return self._clock.now

    def call_later(self, delay, callback, *arguments, context=None):
        return super().call_later(max(delay, 1e-5), callback, *arguments, context=context)

    def run_in_executor(self, _, function, *arguments):
        """Threads would make a history differ from run to run."""
        future = self.create_future()
        future.set_result(function(*arguments))
        return future

    def run(self, work):
        with self.as_wall_clock():
            return self.run_until_complete(work)

    @contextmanager
    def as_wall_clock(self):
        with mock.patch("time.time", lambda: EPOCH + self.time()):
            yield

    def finish(self):
        while tasks := asyncio.all_tasks(self):
            for task in tasks:
                task.cancel()
            self.run(asyncio.wait(tasks, timeout=1))
        self.close()
