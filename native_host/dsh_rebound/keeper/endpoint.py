"""The private file that says where the keeper listens."""

from pathlib import Path

import msgspec

from dsh_rebound import files, paths
from dsh_rebound.errors import ReboundError


class Endpoint(msgspec.Struct, kw_only=True):
    version: int = 1
    release: str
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
