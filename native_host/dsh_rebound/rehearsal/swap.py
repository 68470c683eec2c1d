"""Putting other text in a config file's place, reversibly. The user's version is kept beside it."""

import time
from contextlib import suppress
from itertools import count
from pathlib import Path

import msgspec

from dsh_rebound.dsh import profile_patch
from dsh_rebound.errors import ReboundError
from dsh_rebound.rehearsal.disk import digest


class Swap(msgspec.Struct, frozen=True):
    path: str
    kept_as: str | None
    """None if there was no such file."""
    written: str
    """A digest of the stand-in, to tell whether the user has edited it since."""


def users_part(path: Path, text: str | None) -> str | None:
    """The text without our own rows."""
    if path.suffix != ".json":
        with suppress(ReboundError):
            return profile_patch.without(path, text, lambda row: profile_patch.MARKER in row)
    return text


def _put(path: Path, text: str | None) -> None:
    """Our rows, such as the bridge's, stay as they are now."""
    if path.suffix != ".json":
        ours = profile_patch.own_rows(path, profile_patch.read(path))
        with suppress(ReboundError):
            text = profile_patch.with_rows(path, users_part(path, text), ours)
    profile_patch.write(path, text)


def _digest(path: Path, text: str | None) -> str:
    return digest(repr(users_part(path, text)))


def keep(path: Path) -> Path | None:
    """Copy a file to a new name beside it."""
    text = profile_patch.read(path)
    if text is None:
        return None
    stem = f"{path.name}.rebound-{time.strftime('%Y%m%d-%H%M%S')}"
    names = (path.with_name(f"{stem}-{number}" if number else stem) for number in count())
    copy = next(name for name in names if not name.exists())
    profile_patch.write(copy, text)
    return copy


def prepare(path: Path, text: str | None) -> Swap:
    """Store what this returns before calling `apply`, so that a crash in between loses nothing."""
    copy = keep(path)
    return Swap(str(path), str(copy) if copy else None, _digest(path, text))


def apply(swap: Swap, text: str | None) -> None:
    _put(Path(swap.path), text)


def edited(swap: Swap) -> bool:
    path = Path(swap.path)
    return _digest(path, profile_patch.read(path)) != swap.written


def original(swap: Swap) -> str | None:
    return profile_patch.read(Path(swap.kept_as)) if swap.kept_as else None


def restorable(swap: Swap) -> bool:
    return swap.kept_as is None or Path(swap.kept_as).is_file()


def restore(swap: Swap) -> None:
    _put(Path(swap.path), original(swap))
    if swap.kept_as:
        profile_patch.write(Path(swap.kept_as), None)
