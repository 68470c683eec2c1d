"""Where the keeper listens, as a private file says."""

import socket
from contextlib import suppress
from pathlib import Path

import msgspec

from dsh_rebound.base import files, paths
from dsh_rebound.base.errors import ReboundError


class Gone(Exception):
    """The keeper hung up."""


class Endpoint(msgspec.Struct, kw_only=True):
    version: int = 1
    release: str
    installed_at: float = 0
    pid: int
    secret: str
    socket: str = ""
    port: int = 0
    """Of loopback, where there is no Unix socket."""


def path() -> Path:
    return paths.state_dir() / "keeper.json"


def read() -> Endpoint | None:
    try:
        return files.load(path(), Endpoint, 1)
    except ReboundError:
        return None  # a running keeper writes it again, and so does a new one


def dial(found: Endpoint) -> socket.socket:
    dialled = socket.socket(socket.AF_UNIX if found.socket else socket.AF_INET)
    dialled.settimeout(5)
    with suppress(OSError):
        dialled.connect(found.socket or ("127.0.0.1", found.port))
        if found.socket or _holds_its_port(found):
            return dialled
    dialled.close()
    raise Gone


def _holds_its_port(found: Endpoint) -> bool:
    """Any user can take a dead keeper's port, and must not be sent its secret or a cookie."""
    import psutil

    with suppress(psutil.Error):
        return any(c.laddr.port == found.port for c in psutil.Process(found.pid).net_connections())
    return False
