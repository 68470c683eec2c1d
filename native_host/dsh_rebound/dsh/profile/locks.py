"""The lock files that DSH puts beside its credentials and its profile's manifest."""

import time
from contextlib import suppress
from pathlib import Path

from dsh_rebound.dsh.process.command import Launch
from dsh_rebound.dsh.profile.layout import Layout

_SIGNED_WITHIN_SECONDS = 2


def clear_unsigned(launch: Launch) -> None:
    """A DSH that is killed as it takes a lock leaves it empty, and every later boot fails on it.

    DSH itself clears a lock that names a dead process.
    """
    layout = Layout(launch)
    for lock in (Path(f"{file}.lock") for file in (layout.credentials, layout.manifest)):
        with suppress(OSError):
            found = lock.stat()
            if not found.st_size and time.time() - found.st_mtime > _SIGNED_WITHIN_SECONDS:
                lock.unlink()
