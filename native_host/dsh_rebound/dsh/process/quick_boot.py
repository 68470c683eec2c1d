"""The preload that shortens a restarted DSH's boot, and the variables that make Node load it."""

import json
import re
import shutil
from pathlib import Path

import msgspec

from dsh_rebound.base import files, paths
from dsh_rebound.base.errors import ReboundError

_OPTIONS = "NODE_OPTIONS"
_USER_OPTIONS = "DSH_REBOUND_USER_NODE_OPTIONS"
"""The user's own `NODE_OPTIONS` as JSON, or `null` if it was not set. The preload puts it back."""
_COPY = "preload-2"
"""A wrapper gives every boot the same variables, so a preload that needs others gets a new name."""
_LIMIT_BYTES = 100 << 20


class Preload(msgspec.Struct):
    file: str
    """Node fails to start without it. Where it is missing, leave the variables out."""
    variables: dict[str, str]
    """To be laid over the environment of the next boot."""


def folder() -> Path:
    return paths.state_dir() / "quick-boot"


def prepare(env: dict[str, str]) -> Preload | None:
    """Copy the preload out of the package, for a DSH whose user gave it this environment.

    None if DSH must boot without it: the copy failed, the environment could not be read and so is
    empty, or a text is not UTF-8.
    """
    if not env:
        return None
    file, user_options = (folder() / _COPY / "index.cjs").as_posix(), env.get(_OPTIONS)
    escaped = re.sub(r'["\\]', r"\\\g<0>", file)
    options = " ".join(filter(None, [f'--require "{escaped}"', user_options]))
    try:
        options.encode()
        for needed in (paths.state_dir(), folder(), folder() / "cache"):
            files.private_dir(needed)  # the preload makes no folder
        files.mirror(paths.shipped("native_host/preload"), folder() / _COPY)
    except (ReboundError, OSError, UnicodeError):
        return None
    return Preload(file, {_OPTIONS: options, _USER_OPTIONS: json.dumps(user_options)})


def taken_from(env: dict[str, str]) -> dict[str, str]:
    """The environment as the user gave it, from the one that the system shows for a DSH."""
    try:
        user_options = msgspec.json.decode(env[_USER_OPTIONS], type=str | None)
    except (KeyError, ValueError):
        user_options = _without_first_preload(env.get(_OPTIONS))
    restored = env | {_OPTIONS: user_options, _USER_OPTIONS: None}
    return {name: value for name, value in restored.items() if value is not None}


def _without_first_preload(options: str | None) -> str | None:
    """Release 0.1.1 put its option before the user's, and kept no copy of those."""
    file = (folder() / "preload" / "index.cjs").as_posix()
    ours = f"--require {json.dumps(file, ensure_ascii=False)}"
    if options and options.startswith(ours):
        return options.removeprefix(ours).removeprefix(" ") or None
    return options


def prune(limit_bytes: int = _LIMIT_BYTES) -> None:
    """Delete the cache if it has reached the limit. Upgrades of DSH and Node leave unused entries.

    The preloads stay: a DSH that release 0.1.1 restarted loads its own for each worker thread.
    """
    cache = folder() / "cache"
    if sum(file.stat().st_size for file in cache.rglob("*")) >= limit_bytes:
        shutil.rmtree(cache, ignore_errors=True)
