"""What Docker and Podman have in common: finding the container that is there to run this DSH."""

import os
import re
import socket
from contextlib import suppress

import msgspec

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.dsh.address import Address
from dsh_rebound.dsh.process import listeners
from dsh_rebound.mechanisms import cgroups
from dsh_rebound.mechanisms.commands import Argv, ask
from dsh_rebound.mechanisms.lineage import Member, tie
from dsh_rebound.mechanisms.owner import GRACE, Owner, Target

_PUBLISHERS = re.compile(
    r"docker|vpnkit|rootless|slirp4netns|pasta|passt|conmon|gvproxy|orbstack|lima|wslrelay|^ssh$",
    re.IGNORECASE,
)
_STATE = "{{.State.Status}} {{.State.ExitCode}} {{.State.StartedAt}}"


class _Inspected(msgspec.Struct, rename="pascal"):
    pass


class _Binding(_Inspected):
    host_ip: str = ""
    host_port: str = ""


class _Network(_Inspected):
    ports: dict[str, list[_Binding] | None] | None = None


class _HostConfig(_Inspected):
    network_mode: str = ""
    auto_remove: bool = False


class _Config(_Inspected):
    labels: dict[str, str] | None = None


class _State(_Inspected):
    pid: int = 0
    conmon_pid: int = 0


class Container(_Inspected):
    id: str
    name: str
    state: _State
    config: _Config
    host_config: _HostConfig
    network_settings: _Network

    def label(self, name: str) -> str:
        return (self.config.labels or {}).get(name, "")

    def publishes(self, port: int, hosts: set[str]) -> bool:
        ports = (self.network_settings.ports or {}).items()
        bindings = [b for inner, found in ports if inner.endswith("/tcp") for b in found or ()]
        return any(b.host_port == str(port) and b.host_ip in hosts for b in bindings)


def around(target: Target, engine: str) -> str | None:
    """The ID of the container of a DSH whose process we see, unless we are in it too."""
    found = cgroups.container(cgroups.read(target.ancestors[0].pid)) if target.ancestors else None
    apart = found and found != cgroups.container(cgroups.read(os.getpid()))
    return found[1] if found and apart and found[0] == engine else None


def may_be_published(target: Target) -> bool:
    listener = target.listener
    return not target.ancestors and (not listener or bool(_PUBLISHERS.search(listener.name)))


def hosts_of(name: str) -> set[str]:
    with suppress(OSError, UnicodeError):
        return {name, *(str(info[4][0]) for info in socket.getaddrinfo(name, None))}
    return {name}


async def _inspect(client: Argv, ids: list[str]) -> list[Container]:
    # One that has ended meanwhile fails the command, but the others are still printed.
    said = await ask([*client, "container", "inspect", *ids], check=len(ids) == 1)
    listing = re.search(r"(?ms)^\[\]|^\[.*^\]", said)
    try:
        return msgspec.json.decode(listing[0] if listing else "", type=list[Container])
    except msgspec.DecodeError as error:
        message = f"`{client[0]} container inspect` gave an unknown answer ({error})."
        raise ReboundError("manager_failed", message) from error


async def find(
    client: Argv, columns: Argv, address: Address, hosts: set[str], known: str | None
) -> Container | None:
    """`columns` makes `top` print each process's PID, parent, group and arguments."""
    listing = known or await ask([*client, "ps", "--quiet", "--no-trunc"])
    ids = re.findall(r"(?m)^[0-9a-f]{64}$", listing)
    running = await _inspect(client, ids) if ids else []
    anywhere = hosts | {"", "0.0.0.0", "::"}
    fronts = {c.id for c in running if c.publishes(address.port, anywhere)}
    for container in running:
        network = container.host_config.network_mode
        published = container.id in fronts or network.removeprefix("container:") in fronts
        if known or published or (network == "host" and not fronts):
            table = await ask([*client, "top", container.id, *columns])
            if runs_dsh(table, container.state.pid, None if published else address.port):
                return container
    return None


def runs_dsh(table: str, main: int, port: int | None) -> bool:
    """Whether the main process is there to run DSH: at `port`, if that is given."""
    rows = re.findall(r"(?m)^\s*(\d+)\s+(\d+)\s+(\d+)\s+(.*)$", table)
    parents = {int(pid): int(parent) for pid, parent, _, _ in rows}
    eldest = {parents[pid]: pid for pid in sorted(parents, reverse=True)}
    members = {
        int(pid): Member(words.split(), int(group), int(pid), eldest.get(int(pid), 0))
        for pid, _, group, words in rows
    }
    for pid, member in members.items():
        asked = listeners.port_asked(member.words)
        if asked is None or port not in (None, asked):
            continue
        line = [pid]
        while parents[line[-1]] in members and len(line) <= len(members):
            line.append(parents[line[-1]])
        # Podman counts as the container does, where the main process is 1.
        reach = tie([members[pid] for pid in line], supervised=True)
        if line[-1] in (main, 1) and reach in ("direct", "wrapped"):
            return True
    return False


def owner(engine: str, client: Argv, container: Container) -> Owner:
    """By its name, which stays when Compose or a unit makes the container anew."""
    name, service = container.name.lstrip("/"), container.label("com.docker.compose.service")
    evidence = f"DSH is what the {engine} container {name} runs"
    evidence += f", as the Compose service {service}." if service else "."
    if container.host_config.auto_remove:
        evidence += " It was made with --rm, so a stop removes it."
    inspect = [*client, "container", "inspect", "--format"]
    return Owner(
        name=engine,
        evidence=evidence,
        restart=[[*client, "restart", "-t", GRACE, name]],
        stop=[[*client, "stop", "-t", GRACE, name]],
        start=[[*client, "start", name]],
        alive=[*inspect, _STATE, name],
        alive_pattern=r"running \d+ (?P<run>.+)|(?:exited|restarting|stopped) (?P<code>\d+)",
        generation=[*inspect, "{{.State.StartedAt}}", name],
        logs=[[*client, "logs", "--tail", "2000", name]],
    )
