"""The private file that says where the keeper listens, and connecting to that address."""

import socket
from contextlib import suppress
from pathlib import Path

import msgspec

from dsh_rebound.base import files, paths
from dsh_rebound.base.errors import ReboundError

_CONNECT_SECONDS = 5


class Gone(Exception):
    """The keeper can't be reached, or has closed the connection."""


class Endpoint(msgspec.Struct, kw_only=True):
    version: int = 1
    release: str
    installed_at: float = 0
    pid: int
    secret: str
    socket: str = ""
    port: int = 0
    """A loopback port, used where there is no Unix socket."""


def path() -> Path:
    return paths.state_dir() / "keeper.json"


def read() -> Endpoint | None:
    try:
        return files.load(path(), Endpoint, 1)
    except ReboundError:
        return None  # a running keeper writes it again, and so does a new one


def open_socket(found: Endpoint) -> socket.socket:
    connected = socket.socket(socket.AF_UNIX if found.socket else socket.AF_INET)
    connected.settimeout(_CONNECT_SECONDS)
    with suppress(OSError):
        connected.connect(found.socket or ("127.0.0.1", found.port))
        if found.socket or _holds_its_port(found):
            connected.settimeout(None)
            return connected
    connected.close()
    raise Gone


def _holds_its_port(found: Endpoint) -> bool:
    """Any user can take a dead keeper's port, and must not be sent its secret or a cookie."""
    import psutil

    with suppress(psutil.Error):
        return any(c.laddr.port == found.port for c in psutil.Process(found.pid).net_connections())
    return False
