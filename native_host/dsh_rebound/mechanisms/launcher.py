"""The small process that carries a relaunch through, whatever becomes of the keeper.

It holds the environment, waits for the old DSH to be gone, starts the new one, and stays as its
parent to write its output to a log with the secrets taken out.
"""

import json
import socket
import subprocess
import sys
import time
from contextlib import suppress

import msgspec
import psutil

from dsh_rebound.base.detached import detach
from dsh_rebound.base.processes import Pid
from dsh_rebound.dsh.process.command import Launch
from dsh_rebound.dsh.process.listeners import sharing_home

BLOCKED = 250
"""Our exit code when the port or the home is taken."""


class Plan(msgspec.Struct):
    launch: Launch
    url: str
    host: str
    port: int
    log: str
    old: Pid | None
    grace: float
    before: list[int]
    """PIDs that were there before, and so are not a DSH that somebody started in the gap."""
    respawn: list[str] = []


def _outlast(old: Pid, grace: float) -> None:
    deadline = time.monotonic() + grace
    while process := old.process():
        if time.monotonic() > deadline:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        time.sleep(0.002)


def _blocked(plan: Plan) -> bool:
    with suppress(OSError), socket.create_connection((plan.host, plan.port), timeout=0.1):
        return True
    return bool(sharing_home(plan.launch.home, set(psutil.pids()) - set(plan.before)))


def main() -> int:
    # Python's own JSON keeps bytes of the environment that are not UTF-8.
    plan = msgspec.convert(json.load(sys.stdin), Plan)
    if plan.old:
        _outlast(plan.old, plan.grace)
    if _blocked(plan):
        return BLOCKED
    if plan.respawn:
        from dsh_rebound.mechanisms.handover import hand_over

        launch = plan.launch
        return hand_over(plan.respawn, launch.argv(plan.port), launch.cwd, launch.env)
    dsh = detach(
        plan.launch.argv(plan.port),
        cwd=plan.launch.cwd,
        env=plan.launch.env,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    # Imported while DSH boots, not while the user waits for it to start.
    from dsh_rebound.mechanisms.output import keep_output

    return keep_output(dsh, plan.launch, plan.url, plan.log)


if __name__ == "__main__":
    sys.exit(main())
