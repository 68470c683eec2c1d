"""What all instances of one keeper share."""

import asyncio
import logging
import os
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.base.settings_file import SettingsFile
from dsh_rebound.dsh.profile.credentials import SecretWatch
from dsh_rebound.instance.system import System
from dsh_rebound.recovery.words import WORDS, Words, language_of

T = TypeVar("T")

_START_SECONDS = 0.5


class Signal:
    """Wakes everyone who waits for something to change."""

    def __init__(self) -> None:
        self._event = asyncio.Event()

    def fire(self) -> None:
        self._event.set()
        self._event = asyncio.Event()

    async def wait(self, seconds: float | None = None) -> None:
        event = self._event
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await event.wait()

    async def until(self, test: Callable[[], object], seconds: float | None = None) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not test():
                    await self._event.wait()
        return bool(test())


class Context:
    def __init__(self, system: System) -> None:
        self.system = system
        self.settings = SettingsFile()
        self.secrets = SecretWatch()
        self.changed = Signal()
        self.browser_language = os.environ.get("LC_ALL") or os.environ.get("LANG", "")
        self._started_at = time.time()
        self._tasks: set[asyncio.Task[Any]] = set()

    @property
    def words(self) -> Words:
        chosen = self.settings().language
        return WORDS[language_of(self.browser_language) if chosen == "auto" else chosen]

    async def started(self) -> None:
        """Background work waits for this, so as not to slow the request that started the keeper."""
        await asyncio.sleep(min(self._started_at - time.time(), 0) + _START_SECONDS)

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Run work in the background, and log its failure."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._done)
        return task

    def _done(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        error = None if task.cancelled() else task.exception()
        if isinstance(error, ReboundError):
            logging.info("%s", error.message)
        elif error:
            logging.error("A task failed", exc_info=error)
