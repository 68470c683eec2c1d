"""An s6 service."""

import asyncio

from dsh_rebound.mechanisms.commands import ask, program
from dsh_rebound.mechanisms.log_files import logged_for
from dsh_rebound.mechanisms.owner import Claim, Owner, Target


async def detect(target: Target) -> Claim | None:
    depth = target.below("s6-supervise")
    if depth is None or not target.is_for_dsh(depth, "s6"):
        return None
    main, supervisor = target.ancestors[depth : depth + 2]
    svc, folder = program("s6-svc", supervisor), supervisor.cwd()
    status = [program("s6-svstat", supervisor), "-o", "up,pid,exitcode", folder]
    if (await ask(status)).split()[:2] != ["true", str(main.pid)]:
        return None
    owner = Owner(
        name="s6",
        evidence=f"s6 runs process {main.pid} as the service {folder}.",
        restart=[[svc, "-ur", folder]],
        stop=[[svc, "-d", folder]],
        start=[[svc, "-u", folder]],
        orphans=depth > 0,
        alive=status,
        alive_pattern=r"true (?P<run>\d+)|false \S+ (?P<code>\d+)",
        log_files=await asyncio.to_thread(logged_for, main.pid),
    )
    return Claim(owner, depth)
