"""The folders that we copy out of the package, so that they outlast it and keep their place."""

import json
import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from dsh_rebound.base import files, paths
from dsh_rebound.base.detached import python_module
from dsh_rebound.client.spawn import plain_environment
from dsh_rebound.dsh.api import bridge
from dsh_rebound.dsh.profile import patch_file

_ROW = "dsh-rebound"


def extension_dir() -> Path:
    return paths.data_dir() / "extension"


def copy_extension() -> None:
    files.mirror(paths.shipped("extension"), extension_dir())


def extension_is_current() -> bool:
    return files.contents(paths.shipped("extension")) == files.contents(extension_dir())


def copy_bridge(home: Path) -> None:
    files.mirror(paths.shipped("native_host/bridge"), bridge.folder(home) / "bridge")


def _keeper_command(home: Path) -> Path:
    """The file that tells the bridge how to start a keeper."""
    return bridge.folder(home) / "keeper.json"


def _write_keeper_command(home: Path, env: Mapping[str, str]) -> None:
    start = {"version": 1, "command": python_module("keeper.wake"), "env": plain_environment(env)}
    files.replace(_keeper_command(home), json.dumps(start).encode())


def renew_keeper_command(home: Path) -> None:
    """Keep only the variables that this version would store. 0.1.1 stored some secret ones."""
    if _keeper_command(home).exists():
        env: Mapping[str, str] = os.environ
        with suppress(ValueError, LookupError, TypeError):  # a damaged file is written anew
            env = dict(json.loads(_keeper_command(home).read_bytes())["env"])
        _write_keeper_command(home, env)


def _patch(home: Path) -> Path:
    return home / "cordis.patch.yml"


def add_bridge(home: Path) -> None:
    has_bridge(home)  # refuses a broken patch file before anything is written
    files.private_dir(bridge.folder(home))
    copy_bridge(home)
    _write_keeper_command(home, os.environ)
    entry = {"id": _ROW, "name": str(bridge.folder(home) / "bridge" / "index.js")}
    patch_file.add_block(_patch(home), _ROW, [{"insert": [entry]}])


def has_bridge(home: Path) -> bool:
    return patch_file.has_block(_patch(home), _ROW)


def remove_bridge(home: Path) -> None:
    patch_file.remove_block(_patch(home), _ROW)
    shutil.rmtree(bridge.folder(home), ignore_errors=True)
