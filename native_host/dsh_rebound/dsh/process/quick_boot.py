"""The preload that shortens a restarted DSH's boot, and the option that makes Node load it."""

import json
import shutil
from pathlib import Path

from dsh_rebound.base import files, paths
from dsh_rebound.base.errors import ReboundError

_VARIABLE = "NODE_OPTIONS"
_LIMIT_BYTES = 100 << 20


def folder() -> Path:
    return paths.state_dir() / "quick-boot"


def _preload() -> str:
    return (folder() / "preload" / "index.cjs").as_posix()


def _option(preload: str) -> str:
    return f"--require {json.dumps(preload, ensure_ascii=False)}"


def prepare() -> str | None:
    """The preload's path, if it is in place. It is a copy, as a wrapper outlasts the package."""
    try:
        files.mirror(paths.shipped("native_host/preload"), folder() / "preload")
    except (ReboundError, OSError):
        return None
    return _preload()


def added_to(env: dict[str, str], preload: str | None) -> dict[str, str]:
    if not preload:
        return env
    return env | {_VARIABLE: f"{_option(preload)} {env.get(_VARIABLE, '')}".rstrip()}


def taken_from(env: dict[str, str]) -> dict[str, str]:
    """The environment as the user gave it. DSH sees it so, but the system shows our option."""
    options, ours = env.get(_VARIABLE, ""), _option(_preload())
    if not options.startswith(ours):
        return env
    theirs = options.removeprefix(ours).removeprefix(" ")
    return {k: v for k, v in (env | {_VARIABLE: theirs}).items() if v or k != _VARIABLE}


def prune(limit_bytes: int = _LIMIT_BYTES) -> None:
    """Upgrades of DSH and of Node leave entries behind that nothing reads again.

    The preload itself stays: a running DSH loads it again for each worker thread.
    """
    cache = folder() / "cache"
    if sum(file.stat().st_size for file in cache.rglob("*")) > limit_bytes:
        shutil.rmtree(cache, ignore_errors=True)
