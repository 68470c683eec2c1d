"""A Podman container. One that systemd runs, as with Quadlet, is worked through its unit."""

import asyncio
import os
import shutil
from urllib.parse import urlsplit

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.dsh.address import Address
from dsh_rebound.mechanisms import containers, systemd
from dsh_rebound.mechanisms.cgroups import Unit
from dsh_rebound.mechanisms.commands import program, search_path
from dsh_rebound.mechanisms.owner import Claim, Target

_COLUMNS = ["pid", "ppid", "pgid", "args"]


async def detect(target: Target) -> Claim | None:
    known, address = containers.around(target, "libpod"), target.address
    possible = address.loopback and containers.may_be_published(target)
    if not known and not (possible and shutil.which("podman", path=search_path())):
        return None
    client = [program("podman")]
    engine = urlsplit(os.environ.get("CONTAINER_HOST", "")).hostname
    if not known and engine and not Address("http", engine, 0).loopback:
        return None  # a container on another machine may have the same port
    hosts = await asyncio.to_thread(containers.hosts_of, address.host)
    try:
        container = await containers.find(client, _COLUMNS, address, hosts, known)
    except ReboundError:
        if known:
            raise
        return None
    if not container:
        return None
    owner = containers.owner("podman", client, container)
    name = container.label("PODMAN_SYSTEMD_UNIT")
    if name and shutil.which("systemctl", path=search_path()):
        unit = Unit(name, os.getuid() or None)
        # podman-compose sets that label whether or not there is such a unit.
        if (await systemd.show(unit)).get("MainPID") == str(container.state.conmon_pid):
            evidence = f"DSH is what the podman container {container.name} of {name} runs."
            owner = systemd.owner(unit, evidence)
            owner.name = "podman"
    return Claim(owner, 0)
