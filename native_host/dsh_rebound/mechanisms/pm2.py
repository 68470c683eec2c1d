"""An app of pm2. Its client starts a daemon where none answers, so it is run only beside one."""

from pathlib import Path

from dsh_rebound.base.processes import Pid
from dsh_rebound.mechanisms.commands import program, search_path
from dsh_rebound.mechanisms.owner import Claim, Owner, Target

_LOGS = ("pm_out_log_path", "pm_err_log_path")


def _recorded(target: Target) -> int | None:
    """The depth of the process that the daemon has written down for this app."""
    try:
        return target.depth_of(int(Path(target.env["pm_pid_path"]).read_text()))
    except (KeyError, OSError, ValueError):
        return None


async def detect(target: Target) -> Claim | None:
    env = target.env
    if "pm_id" not in env:
        return None
    depth = target.below("pm2", "pm2-runtime", "daemon")
    depth = _recorded(target) if depth is None else depth  # the daemon's title can be changed
    if depth is None or depth + 1 == len(target.ancestors) or not target.is_for_dsh(depth, "pm2"):
        return None
    main, daemon = target.ancestors[depth : depth + 2]
    home = Path(env.get("PM2_HOME") or Path.home() / ".pm2")
    if daemon.pid == 1 and _recorded(target) != depth:
        return None  # an orphan that it adopted
    if _recorded(target) == depth and daemon.name() in ("systemd", "init", "launchd"):
        return None  # the daemon was killed and left it behind
    pm2, app = program("pm2", daemon), env["pm_id"]
    owner = Owner(
        name="pm2",
        evidence=f"pm2 runs process {main.pid} as app {app} ({env.get('name', 'unnamed')}).",
        restart=[[pm2, "restart", app]],
        stop=[[pm2, "stop", app]],
        start=[[pm2, "restart", app]],
        daemon=Pid.of(daemon),
        alive=[pm2, "describe", app],
        alive_pattern=r"(?s)status\W+(?:online|launching).*?restarts\W+(?P<run>\d+)",
        log_files=list(dict.fromkeys(env[name] for name in _LOGS if name in env)),
        env={"PM2_HOME": str(home), "PATH": search_path(daemon), "NO_COLOR": "1"},
    )
    return Claim(owner, depth)
