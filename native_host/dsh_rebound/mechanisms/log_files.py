"""The files in which a process's output ends up. Only Linux tells."""

from contextlib import suppress
from pathlib import Path

import psutil

_LOGGERS = ("svlogd", "s6-log", "multilog")


def _stream(pid: int, number: int) -> Path | None:
    try:
        return Path(f"/proc/{pid}/fd/{number}").readlink()
    except OSError:
        return None


def written_by(pid: int) -> list[str]:
    """Those that it was redirected to."""
    streams = dict.fromkeys(_stream(pid, number) for number in (1, 2))
    return [str(path) for path in streams if path and path.is_absolute() and path.is_file()]


def logged_for(pid: int) -> list[str]:
    """That of the daemontools-style logger at the other end of its pipe."""
    if pipe := _stream(pid, 1):
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if _stream(process.pid, 0) == pipe and process.name() in _LOGGERS:
                    return [f.path for f in process.open_files() if f.path.endswith("/current")][:1]
    return []
