"""The folders that we copy out of the package, so that they outlast it and keep their place."""

import json
import shutil
from pathlib import Path

from dsh_rebound import files, paths
from dsh_rebound.detached import python_module
from dsh_rebound.dsh import bridge, profile_patch
from dsh_rebound.keeper.spawn import plain_environment

_ROW = "dsh-rebound"


def extension_dir() -> Path:
    return paths.data_dir() / "extension"


def copy_extension() -> None:
    files.mirror(paths.shipped("extension"), extension_dir())


def extension_is_current() -> bool:
    return files.contents(paths.shipped("extension")) == files.contents(extension_dir())


def copy_bridge(home: Path) -> None:
    files.mirror(paths.shipped("native_host/bridge"), bridge.folder(home) / "bridge")


def _patch(home: Path) -> Path:
    return home / "cordis.patch.yml"


def add_bridge(home: Path) -> None:
    has_bridge(home)  # refuses a broken patch file before anything is written
    files.private_dir(bridge.folder(home))
    copy_bridge(home)
    wake = {"version": 1, "command": python_module("keeper.wake"), "env": plain_environment()}
    files.replace(bridge.folder(home) / "keeper.json", json.dumps(wake).encode())
    entry = {"id": _ROW, "name": str(bridge.folder(home) / "bridge" / "index.js")}
    profile_patch.add_block(_patch(home), _ROW, [{"insert": [entry]}])


def has_bridge(home: Path) -> bool:
    return profile_patch.has_block(_patch(home), _ROW)


def remove_bridge(home: Path) -> None:
    profile_patch.remove_block(_patch(home), _ROW)
    shutil.rmtree(bridge.folder(home), ignore_errors=True)
