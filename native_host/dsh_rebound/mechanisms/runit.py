"""A runit service."""

import asyncio

from dsh_rebound.mechanisms.commands import ask, program
from dsh_rebound.mechanisms.log_files import logged_for
from dsh_rebound.mechanisms.owner import Claim, Owner, Target


async def detect(target: Target) -> Claim | None:
    depth = target.below("runsv")
    if depth is None or not target.is_for_dsh(depth, "runit"):
        return None
    main, runsv = target.ancestors[depth : depth + 2]
    sv, folder = program("sv", runsv), runsv.cwd()
    if f"{folder}: (pid {main.pid})" not in await ask([sv, "status", folder]):
        return None
    owner = Owner(
        name="runit",
        evidence=f"runit runs process {main.pid} as the service {folder}.",
        # `sv restart` sends the same, but then gives up on a stop that takes seven seconds.
        restart=[[sv, "up", folder], [sv, "term", folder]],
        stop=[[sv, "down", folder]],
        start=[[sv, "up", folder]],
        orphans=depth > 0,
        alive=[sv, "status", folder],
        alive_pattern=r"(?m)^run: .*?: \(pid (?P<run>\d+)\)",
        log_files=await asyncio.to_thread(logged_for, main.pid),
    )
    return Claim(owner, depth)
