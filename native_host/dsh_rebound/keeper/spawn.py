"""Starting a keeper that shares nothing with whoever needed it."""

import os
import shutil
import subprocess
from pathlib import Path

from dsh_rebound import files, paths
from dsh_rebound.detached import detach, python_module
from dsh_rebound.errors import ReboundError

_KEPT = (
    *("HOME", "USER", "LOGNAME", "PATH", "LANG", "LC_", "TZ", "TMPDIR", "XDG_", "PYTHONPATH"),
    *("DBUS_SESSION_BUS_ADDRESS", "SSL_CERT_", "CONTAINER_HOST", "CONTAINER_CONNECTION"),
    *("DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_CONFIG", "DOCKER_TLS_VERIFY", "DOCKER_CERT_PATH"),
    *("SYSTEMROOT", "USERPROFILE", "APPDATA", "LOCALAPPDATA", "TEMP", "TMP", "COMSPEC", "WIN_PD_"),
)


def log_path() -> Path:
    return paths.state_dir() / "keeper.log"


def plain_environment() -> dict[str, str]:
    """What the keeper needs of our environment. It must not hold on to anyone's API keys."""
    kept = {name: value for name, value in os.environ.items() if name.upper().startswith(_KEPT)}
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
