"""The folders that we copy out of the package, so that they outlast it and keep their place."""

import json
import shutil
from pathlib import Path

from dsh_rebound import files, paths
from dsh_rebound.dsh import bridge, profile_patch
from dsh_rebound.keeper.spawn import plain_environment
from dsh_rebound.processes import python_module

_ROW = "dsh-rebound"


def extension_dir() -> Path:
    return paths.data_dir() / "extension"


def _contents(folder: Path) -> dict[Path, bytes]:
    return {f.relative_to(folder): f.read_bytes() for f in folder.rglob("*") if f.is_file()}


def _mirror(source: Path, target: Path) -> None:
    """Only what differs is written: DSH and the browser both watch file times."""
    wanted, present = _contents(source), _contents(target)
    for name, content in wanted.items():
        if present.get(name) != content:
            files.replace(target / name, content, durable=False, mode=0o644)
    for name in present.keys() - wanted.keys():
        (target / name).unlink()


def copy_extension() -> None:
    _mirror(paths.shipped("extension"), extension_dir())


def extension_is_current() -> bool:
    return _contents(paths.shipped("extension")) == _contents(extension_dir())


def copy_bridge(home: Path) -> None:
    _mirror(paths.shipped("native_host/bridge"), bridge.folder(home) / "bridge")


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
