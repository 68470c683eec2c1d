"""A program of supervisord."""

import re
from contextlib import suppress
from pathlib import Path

import psutil

from dsh_rebound.base.processes import environment
from dsh_rebound.mechanisms.commands import Argv, ask, program
from dsh_rebound.mechanisms.owner import Claim, Owner, Target


def _configuration(daemon: psutil.Process) -> Argv:
    """The daemon's own file, if that also tells the client its address and password."""
    with suppress(psutil.Error, OSError):
        words = "\0".join(daemon.cmdline())
        if given := re.search(r"\0(?:-n?c\0?|--configuration[\0=])([^\0]+)", words):
            path = Path(daemon.cwd(), given[1])
            if b"[supervisorctl]" in path.read_bytes():
                return ["-c", str(path)]
    return []


async def detect(target: Target) -> Claim | None:
    depth = target.below("supervisord")
    if depth is None or not target.is_for_dsh(depth, "supervisord"):
        return None
    main, daemon = target.ancestors[depth : depth + 2]
    env = environment(main)
    if "SUPERVISOR_PROCESS_NAME" not in env:
        return None  # an orphan that it adopted as process 1
    name = f"{env.get('SUPERVISOR_GROUP_NAME')}:{env['SUPERVISOR_PROCESS_NAME']}"
    server = ["-s", url] if (url := env.get("SUPERVISOR_SERVER_URL")) else []
    ctl = [program("supervisorctl", daemon), *_configuration(daemon), *server]
    if str(main.pid) not in (await ask([*ctl, "pid", name])).split():
        return None
    owner = Owner(
        name="supervisord",
        evidence=f"supervisord runs process {main.pid} as {name}.",
        restart=[[*ctl, "restart", name]],
        stop=[[*ctl, "stop", name]],
        start=[[*ctl, "start", name]],
        # A boot that fails is for `alive` to report.
        harmless=r"ERROR \((already started|not running|spawn error|abnormal termination)\)",
        orphans=depth > 0,
        alive=[*ctl, "status", name],
        alive_pattern=r"STARTING|RUNNING\s+pid (?P<run>\d+)",
        logs=[[*ctl, "tail", "-100000", name, stream] for stream in ("stdout", "stderr")],
    )
    return Claim(owner, depth)
