"""Where safe mode and rollback note the files that they have replaced.

A record is kept in DSH's home, with the files that it is about, so that deleting our state folder
loses nothing. Version 0.1.1 kept its records in the state folder, and those are read too.
"""

from pathlib import Path
from typing import TypeVar

from dsh_rebound.base import files
from dsh_rebound.base.errors import ReboundError

T = TypeVar("T")


def load(path: Path, kind: type[T], advice: str) -> T | None:
    """`advice` tells the user what to do if the file is damaged."""
    try:
        return files.load(path, kind, 1)
    except ReboundError as error:
        if error.code != "damaged_state":
            raise
        raise ReboundError(error.code, f"{error.message} {advice}") from error


def remove(*paths: Path) -> None:
    for path in paths:
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            raise ReboundError("disk", f"Could not remove {path}: {error.strerror}.") from error
