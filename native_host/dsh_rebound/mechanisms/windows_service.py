"""A Windows service. DSH can't be one by itself: a host such as nssm or WinSW runs it."""

import asyncio
import importlib
from contextlib import suppress
from typing import Any

import psutil

from dsh_rebound.mechanisms.commands import program
from dsh_rebound.mechanisms.lineage import names_dsh
from dsh_rebound.mechanisms.owner import Claim, Owner, Target

_NOT_HOSTS = ("svchost", "sshd")


def _service(pid: int) -> Any:
    windows: Any = psutil
    for service in windows.win_service_iter():
        with suppress(psutil.Error, OSError):
            if service.pid() == pid:
                return service
    return None


def _nssm_settings(name: str) -> dict[str, str]:
    registry, found = importlib.import_module("winreg"), {}
    path = rf"SYSTEM\CurrentControlSet\Services\{name}\Parameters"
    with suppress(OSError), registry.OpenKey(registry.HKEY_LOCAL_MACHINE, path) as key:
        for setting in ("Application", "AppParameters", "AppStdout", "AppStderr"):
            with suppress(OSError):
                value = registry.QueryValueEx(key, setting)[0]
                found[setting] = registry.ExpandEnvironmentStrings(value)
    return found


async def detect(target: Target) -> Claim | None:
    if not psutil.WINDOWS:
        return None
    proven = bool(target.ancestors)
    if not proven and target.listener and (hidden := target.listener.pid.process()):
        # The command line of another account's process can't be read, but its parents can.
        target = Target(target.address, target.listener, [hidden, *hidden.parents()], {})
    depth = target.below("services")
    if not depth or target.members[depth].program in _NOT_HOSTS:
        return None
    host = target.ancestors[depth]
    service = await asyncio.to_thread(_service, host.pid)
    if not service:
        return None
    name = service.name()
    settings = _nssm_settings(name)
    if proven:
        if not target.is_for_dsh(depth - 1, f"the service {name}"):
            return None
    elif not names_dsh(" ".join([service.binpath(), *settings.values()])):
        return None
    net, query = program("net"), [program("sc"), "queryex", name]
    stop, start = [net, "stop", name], [net, "start", name]
    logs = (settings[setting] for setting in ("AppStdout", "AppStderr") if settings.get(setting))
    owner = Owner(
        name="windows-service",
        evidence=f"{host.name()} (process {host.pid}) runs it as the service {name}.",
        restart=[stop, start],
        stop=[stop],
        start=[stop, start],  # nssm pauses a service whose program keeps dying
        harmless=r"HELPMSG (2182|3521|3534)",  # started already, not started, died at once
        alive=query,
        alive_pattern=r"\b(RUNNING|START_PENDING)\b",
        generation=query,
        log_files=list(dict.fromkeys(logs)),
    )
    return Claim(owner, depth - 1)
