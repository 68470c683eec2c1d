"""Putting other text in a config file's place, reversibly. The user's version is kept beside it."""

import glob
import time
from collections.abc import Iterable
from contextlib import suppress
from itertools import count
from pathlib import Path

import msgspec

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.dsh.profile import patch_file
from dsh_rebound.dsh.profile.disk import digest

_COPY_INFIX = ".rebound-"


class Swap(msgspec.Struct, frozen=True):
    path: str
    kept_as: str | None
    """None if there was no such file."""
    written: str
    """A digest of the replacement, to tell whether the user has edited it since."""

    def __post_init__(self) -> None:
        if self.kept_as and not self.kept_as.startswith(f"{self.path}{_COPY_INFIX}"):
            raise ValueError("a copy is not beside its file")


def users_part(path: Path, text: str | None) -> str | None:
    """The text without our own rows."""
    if path.suffix != ".json":
        with suppress(ReboundError):
            return patch_file.without(path, text, lambda row: patch_file.MARKER in row)
    return text


def _put(path: Path, text: str | None) -> None:
    """Write the text, but keep our rows that the file has now, such as the bridge's."""
    if path.suffix != ".json":
        ours = patch_file.own_rows(path, patch_file.read(path))
        with suppress(ReboundError):
            text = patch_file.with_rows(path, users_part(path, text), ours)
    patch_file.write(path, text)


def _digest(path: Path, text: str | None) -> str:
    return digest(repr(users_part(path, text)))


def copy_beside(path: Path) -> Path | None:
    """Copy a file to a new name beside it."""
    text = patch_file.read(path)
    if text is None:
        return None
    stem = f"{path.name}{_COPY_INFIX}{time.strftime('%Y%m%d-%H%M%S')}"
    names = (path.with_name(f"{stem}-{number}" if number else stem) for number in count())
    copy = next(name for name in names if not name.exists())
    patch_file.write(copy, text)
    return copy


def copies_of(paths: Iterable[Path]) -> list[str]:
    """Every copy that `copy_beside` has left beside these files."""
    found = (path.parent.glob(f"{glob.escape(path.name)}{_COPY_INFIX}*") for path in paths)
    return sorted({str(copy) for copies in found for copy in copies})


def prepare(path: Path, text: str | None) -> Swap:
    """Copy the file. Store the result before `apply`, so that a crash in between loses nothing."""
    copy = copy_beside(path)
    return Swap(str(path), str(copy) if copy else None, _digest(path, text))


def apply(swap: Swap, text: str | None) -> None:
    _put(Path(swap.path), text)


def edited(swap: Swap) -> bool:
    path = Path(swap.path)
    return _digest(path, patch_file.read(path)) != swap.written


def original(swap: Swap) -> str | None:
    return patch_file.read(Path(swap.kept_as)) if swap.kept_as else None


def restorable(swap: Swap) -> bool:
    return swap.kept_as is None or Path(swap.kept_as).is_file()


def restore(swap: Swap) -> None:
    _put(Path(swap.path), original(swap))
    if swap.kept_as:
        patch_file.write(Path(swap.kept_as), None)
