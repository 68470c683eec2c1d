"""What `install` has done, for `uninstall`, `doctor` and upgrades."""

from pathlib import Path

import msgspec

from dsh_rebound import __version__
from dsh_rebound.base import files, paths
from dsh_rebound.base.release import INSTALLED_AT
from dsh_rebound.install.browsers import Registration


class Receipt(msgspec.Struct, kw_only=True):
    version: int = 1
    release: str = ""
    installed_at: float = 0
    registrations: list[Registration] = []
    homes: list[str] = []


def path() -> Path:
    return paths.data_dir() / "installed.json"


def save(done: Receipt) -> None:
    """As the work of this copy of the package."""
    done.release, done.installed_at = __version__, INSTALLED_AT
    files.save(path(), done)


def read() -> Receipt:
    return files.load(path(), Receipt, 1) or Receipt()
