"""The lock files that DSH puts beside its credentials and its profile's manifest."""

import time
from contextlib import suppress

from dsh_rebound.dsh.process.command import Launch
from dsh_rebound.dsh.profile.layout import Layout

IN_HOME = ".credentials.yaml.lock"
IN_PROFILE = "package.json.lock"
"""The bridge gets both names from `tools/bridge_data.py`."""
_PID_WRITTEN_WITHIN_SECONDS = 2


def clear_unsigned(launch: Launch) -> None:
    """Delete each lock that has no PID in it.

    A DSH that is killed as it takes a lock leaves it empty, and every later boot fails on it.
    DSH itself clears a lock that names a dead process.
    """
    layout = Layout(launch)
    for lock in (layout.home / IN_HOME, layout.folder / IN_PROFILE):
        with suppress(OSError):
            found = lock.stat()
            if not found.st_size and time.time() - found.st_mtime > _PID_WRITTEN_WITHIN_SECONDS:
                lock.unlink()
