"""What a process's control group hints at. A hint only: all that a service starts shares it."""

import re
from pathlib import Path

import msgspec

_CONTAINER = re.compile(r"/(docker|libpod)(?:-payload)?[-/]([0-9a-f]{64})")


class Unit(msgspec.Struct, frozen=True):
    name: str
    user: int | None
    """The user whose own systemd runs it. None for the system's."""


def read(pid: int) -> str:
    try:
        return Path(f"/proc/{pid}/cgroup").read_text(errors="replace")
    except OSError:
        return ""


def service(cgroups: str) -> Unit | None:
    for path in reversed(re.findall(r"(?m)^(?:0:|\d+:name=systemd):(.*)$", cgroups)):
        if units := [part for part in path.split("/") if part.endswith((".service", ".scope"))]:
            users = re.findall(r"/user@(\d+)\.service/", path)
            # systemd puts an underscore before a name that the kernel might take for its own.
            unit = Unit(units[-1].removeprefix("_"), int(users[-1]) if users else None)
            return unit if unit.name.endswith(".service") else None
    return None


def container(cgroups: str) -> tuple[str, str] | None:
    """The engine, `docker` or `libpod`, and the container's ID."""
    found = _CONTAINER.findall(cgroups)
    return found[-1] if found else None
