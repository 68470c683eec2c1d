"""A job of launchd, on macOS."""

import os
import re

import psutil

from dsh_rebound.mechanisms.commands import ask, program
from dsh_rebound.mechanisms.owner import Claim, Owner, Target

_ALIVE = (
    r"(?ms)^\tpid = (?P<run>\d+)"
    r"|^\tstate = spawn scheduled$(?:.*^\tlast exit code = (?P<code>[1-9]\d*))?"
)


async def _job(launchctl: str, pid: int) -> tuple[str, str, dict[str, str]] | None:
    """Its domain, its label and what launchd says of it."""
    mine = [f"gui/{os.getuid()}", f"user/{os.getuid()}"]
    for listing, domains in ((["list"], mine), (["print", "system"], [])):
        row = re.search(rf"(?m)^\s*{pid}\s+\S+\s+(\S+)$", await ask([launchctl, *listing]))
        # Programs opened from the Finder or the Dock are jobs too.
        if not row or row[1].startswith(("application.", "com.apple.")):
            continue
        for domain in (*domains, "system"):
            said = await ask([launchctl, "print", f"{domain}/{row[1]}"], check=False)
            facts = dict(re.findall(r"(?m)^\t(\w[\w ]*) = (.*)$", said))
            if facts.get("pid") == str(pid):
                return domain, row[1], facts
    return None


async def detect(target: Target) -> Claim | None:
    depth = target.below("launchd") if psutil.MACOS else None
    if depth is None or target.tie(depth) == "inside":
        return None
    launchctl, pid = program("launchctl"), target.ancestors[depth].pid
    job = await _job(launchctl, pid)
    if not job or not target.is_for_dsh(depth, "launchd"):
        return None
    domain, label, facts = job
    service, plist = f"{domain}/{label}", facts.get("path", "")
    load = [[launchctl, "bootstrap", domain, plist]] if plist.endswith(".plist") else []
    logs = (facts[name] for name in ("stdout path", "stderr path") if name in facts)
    owner = Owner(
        name="launchd",
        evidence=f"launchd runs process {pid} as {service}.",
        restart=[[launchctl, "kickstart", "-k", service]],
        stop=[[launchctl, "bootout", service]],  # KeepAlive would undo a mere stop
        start=[*load, [launchctl, "kickstart", service]],
        harmless=r"Bootstrap failed: (5|17|37):|already (loaded|bootstrapped)|Boot-out failed: 36:",
        alive=[launchctl, "print", service],
        alive_pattern=_ALIVE,
        forgotten_pattern="" if load else "Could not find service",
        log_files=list(dict.fromkeys(logs)),
    )
    return Claim(owner, depth)
