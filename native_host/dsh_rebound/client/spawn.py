"""Starting a keeper, detached from the caller and without its secrets."""

import os
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

from dsh_rebound.base import files, paths
from dsh_rebound.base.detached import detach, python_module
from dsh_rebound.base.errors import ReboundError
from dsh_rebound.base.redact import has_password

_KEPT = frozenset(
    """
    HOME USER LOGNAME PATH TZ TMPDIR PYTHONPATH LANG LANGUAGE LC_ALL LC_CTYPE LC_MESSAGES
    XDG_CACHE_HOME XDG_CONFIG_DIRS XDG_CONFIG_HOME XDG_DATA_DIRS XDG_DATA_HOME XDG_RUNTIME_DIR
    XDG_STATE_HOME DBUS_SESSION_BUS_ADDRESS SSL_CERT_DIR SSL_CERT_FILE
    CONTAINER_CONNECTION CONTAINER_HOST
    DOCKER_CERT_PATH DOCKER_CONFIG DOCKER_CONTEXT DOCKER_HOST DOCKER_TLS_VERIFY
    APPDATA COMSPEC LOCALAPPDATA SYSTEMROOT TEMP TMP USERNAME USERPROFILE
    WIN_PD_OVERRIDE_LOCAL_APPDATA
    """.split()  # noqa: SIM905 - a table
)
"""Whole names only: `LANG` as a prefix would let `LANGCHAIN_API_KEY` through."""


def log_path() -> Path:
    return paths.state_dir() / "keeper.log"


def plain_environment(given: Mapping[str, str] = os.environ) -> dict[str, str]:
    """What the keeper needs of an environment. It is stored, so it must hold no secret."""
    kept = {
        name: value
        for name, value in given.items()
        if name.upper() in _KEPT and not has_password(value)
    }
    search = [*kept.get("PATH", "").split(os.pathsep), *os.defpath.split(os.pathsep)]
    return kept | {"PATH": os.pathsep.join(dict.fromkeys(filter(None, search)))}


def commands() -> list[list[str]]:
    """Ways to start it, best first. Only a scope of its own takes it out of a service's cgroup."""
    keeper, environment = python_module("keeper"), plain_environment()
    runner = shutil.which("systemd-run", path=environment["PATH"])
    if runner and Path(environment.get("XDG_RUNTIME_DIR", ""), "systemd/private").exists():
        return [[runner, "--user", "--scope", "--quiet", "--collect", *keeper], keeper]
    return [keeper]


def spawn(command: list[str]) -> subprocess.Popen[bytes]:
    try:
        folder = files.private_dir(paths.state_dir())
        with log_path().open("ab") as log:
            return detach(command, env=plain_environment(), cwd=folder, stderr=log)
    except OSError as error:
        raise ReboundError("keeper_unreachable", f"The keeper could not start: {error}.") from error
