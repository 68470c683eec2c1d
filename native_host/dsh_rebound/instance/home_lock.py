"""The lock on a DSH home that a job holds from the stop until the next boot."""

import asyncio
from pathlib import Path

import filelock

from dsh_rebound.base import files
from dsh_rebound.base.errors import ReboundError
from dsh_rebound.dsh.api import bridge

_POLL_SECONDS = 0.05


class HomeLock:
    """It lies in the home, so it also keeps out another profile's job and another keeper's."""

    def __init__(self) -> None:
        self._held: filelock.BaseFileLock | None = None

    def try_take(self, home: Path) -> bool:
        if not self._held:
            try:
                lock = filelock.FileLock(files.private_dir(bridge.folder(home)) / "restart.lock")
                lock.acquire(blocking=False)
            except filelock.Timeout:
                return False
            except OSError as error:
                raise ReboundError("disk", f"Could not write in {home}: {error}.") from error
            self._held = lock
        return True

    async def take(self, home: Path) -> None:
        while not self.try_take(home):
            await asyncio.sleep(_POLL_SECONDS)

    def release(self) -> None:
        if self._held:
            self._held.release()
            self._held = None
