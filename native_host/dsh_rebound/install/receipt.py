"""What `install` has done, for `uninstall`, `doctor` and upgrades."""

from pathlib import Path

import msgspec

from dsh_rebound import files, paths
from dsh_rebound.install.browsers import Registration


class Receipt(msgspec.Struct, kw_only=True):
    version: int = 1
    release: str = ""
    registrations: list[Registration] = []
    homes: list[str] = []


def path() -> Path:
    return paths.data_dir() / "installed.json"


def read() -> Receipt:
    return files.load(path(), Receipt, 1) or Receipt()
