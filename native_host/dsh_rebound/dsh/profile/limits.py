"""How large a config file may be, so that reading one takes bounded time and memory."""

import errno
import stat
from pathlib import Path

from dsh_rebound.base.errors import ReboundError

LARGEST_MIB = 4
LARGEST = LARGEST_MIB << 20
DEEPEST = 100


class OverLimitError(ReboundError):
    """The file may be valid, but we don't read it."""

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__("too_large", f"{path} {cause}. Make it smaller, then try again.")


def read_start(path: Path) -> bytes:
    """At most one byte more than `LARGEST`."""
    if stat.S_ISFIFO(path.stat().st_mode):  # Opening it would block.
        raise OSError(errno.EINVAL, "It is a pipe")
    with path.open("rb") as file:
        return file.read(LARGEST + 1)


def require_size(path: Path, size: int) -> None:
    if size > LARGEST:
        raise OverLimitError(path, f"is larger than {LARGEST_MIB} MiB")
