"""A Docker container, made by Compose or by hand."""

import asyncio
import shutil
from urllib.parse import urlsplit

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.dsh.address import Address
from dsh_rebound.mechanisms import containers
from dsh_rebound.mechanisms.commands import Argv, ask, program, search_path
from dsh_rebound.mechanisms.owner import Claim, Target

_COLUMNS = ["-eo", "pid,ppid,pgid,args"]
_CONTEXTS = "{{.Name}} {{.Current}} {{.DockerEndpoint}}"


def engines(contexts: str, address: Address, hosts: set[str]) -> list[Argv]:
    """Options for each engine on DSH's machine. Another's container may have the same port."""
    found = []
    for row in (line.split() for line in contexts.splitlines()):
        if len(row) != 3 or "://" not in row[2]:
            continue
        name, current, endpoint = row
        parts = urlsplit(endpoint)
        host = "localhost" if parts.scheme in ("unix", "npipe") else parts.hostname or ""
        if Address("http", host, 0).loopback:
            fits = address.loopback and (current == "true" or name == "default")
        else:
            fits = host in hosts
        if fits:  # pinned, since the user may switch to another context
            found.append(["--host", endpoint] if name == "default" else ["--context", name])
    return found


async def detect(target: Target) -> Claim | None:
    known, listener = containers.around(target, "docker"), target.listener
    certain = known or (listener and "docker" in listener.name.lower())
    possible = containers.may_be_published(target) and shutil.which("docker", path=search_path())
    if not certain and not possible:
        return None
    docker, address, trouble = program("docker"), target.address, None
    hosts = await asyncio.to_thread(containers.hosts_of, address.host)
    contexts = await ask([docker, "context", "ls", "--format", _CONTEXTS], check=bool(certain))
    for options in engines(contexts, address, hosts):
        client = [docker, *options]
        try:
            if container := await containers.find(client, _COLUMNS, address, hosts, known):
                return Claim(containers.owner("docker", client, container), 0)
        except ReboundError as error:
            trouble = trouble or error
    if trouble and certain:
        raise trouble
    return None
