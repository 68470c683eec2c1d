"""The folder that each instance has under `instances/`. Only its journal says whose it is."""

import hashlib
import itertools
import os
import shutil
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from dsh_rebound.base import files, paths
from dsh_rebound.base.errors import ReboundError
from dsh_rebound.dsh.address import Address
from dsh_rebound.instance import journal
from dsh_rebound.instance.journal import Journal
from dsh_rebound.instance.tracker import Identity

_FORGET_SECONDS = 14 * 86_400
_STALE_JOB_SECONDS = 3600


def _root() -> Path:
    return paths.state_dir() / "instances"


def _repair_records(folder: Path) -> list[Path]:
    """Release 0.1.1 kept the way back from safe mode or a rollback here."""
    return [file for file in folder.glob("rehearsal/*") if file.name != "rehearsal.json"]


def stored() -> Iterator[tuple[Path, Journal]]:
    """What earlier keepers left. An instance that is long unused and holds nothing is deleted."""
    for file in sorted(_root().glob("*/journal.json")):
        try:
            found, age = journal.load(file.parent), time.time() - file.stat().st_mtime
        except (ReboundError, OSError):
            continue  # reported when that DSH is met
        if not found or not found.urls:
            continue
        if age > _FORGET_SECONDS and not (found.holds_messages or _repair_records(file.parent)):
            shutil.rmtree(file.parent, ignore_errors=True)
            continue
        found.job = found.job if age < _STALE_JOB_SECONDS else None
        yield file.parent, found


def make(
    identity: Identity | None, at: Address, taken: Collection[Path]
) -> tuple[Path, ReboundError | None]:
    """A folder for a new instance, and the error if it takes the place of a damaged journal."""
    name = at.key
    if identity:
        name = "home-" + hashlib.sha256(os.fsencode("\0".join(identity))).hexdigest()[:12]
    # Release 0.1.1 named every folder by its address.
    for folder in (_root() / name, _root() / at.key):
        try:
            if folder not in taken:
                journal.load(folder)
        except ReboundError as error:
            if error.code != "damaged_state":
                raise
            return folder, journal.set_aside(journal.path(folder), error)
    names = (f"{name}-{number}" if number > 1 else name for number in itertools.count(1))
    folder = next(_root() / each for each in names if _root() / each not in taken)
    try:
        return files.private_dir(folder), None
    except OSError as error:
        raise ReboundError("disk", f"Could not make {folder}: {error.strerror}.") from error


def merge(source: Path, target: Path) -> None:
    """Remove a folder whose journal and history the target has taken over."""
    for record in _repair_records(source):
        moved = target / record.relative_to(source)
        if not moved.exists():
            files.private_dir(moved.parent)
            record.rename(moved)
    journal.path(source).unlink(missing_ok=True)
    if not _repair_records(source):
        with suppress(OSError):
            shutil.rmtree(source)
