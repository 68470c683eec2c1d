"""A script of forever, which forgets it once it is stopped."""

import re
from pathlib import Path

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.base.processes import Pid, environment
from dsh_rebound.mechanisms.commands import ask
from dsh_rebound.mechanisms.log_files import written_by
from dsh_rebound.mechanisms.owner import Claim, Owner, Target


async def detect(target: Target) -> Claim | None:
    depth = target.below("monitor", "forever")
    if depth is None:
        return None
    main, monitor = target.ancestors[depth : depth + 2]
    script = next((word for word in monitor.cmdline()[1:] if not word.startswith("-")), "")
    client = Path(monitor.cwd(), script).resolve().with_name("forever")
    if not client.is_file() or not target.is_for_dsh(depth, "forever"):
        return None
    forever = [monitor.exe(), str(client), "--no-colors"]
    env = {k: v for k, v in environment(monitor).items() if k in ("HOME", "FOREVER_ROOT")}
    listing = await ask([*forever, "list"], env)
    row = re.search(rf"\[\d+\]\s+(\S+)\s.*\s{monitor.pid}\s+{main.pid}\s", listing)
    if not row:
        message = f"forever (process {monitor.pid}) runs DSH, but `forever list` does not show it."
        raise ReboundError("manager_failed", message)
    uid = row[1]
    listed = rf"\[\d+\]\s+{re.escape(uid)}\s.*\s{monitor.pid}\s+"
    owner = Owner(
        name="forever",
        evidence=f"forever runs process {main.pid} as {uid}.",
        restart=[[*forever, "restart", uid]],
        stop=[[*forever, "stop", uid]],
        start=[[*forever, "restart", uid]],
        daemon=Pid.of(monitor),
        alive=[*forever, "list"],
        alive_pattern=rf"{listed}(?P<run>\d+)\s(?!.*STOPPED)",
        forgotten_pattern=rf"\A(?![\s\S]*{listed})",
        log_files=written_by(monitor.pid),
        env=env,
    )
    return Claim(owner, depth)
