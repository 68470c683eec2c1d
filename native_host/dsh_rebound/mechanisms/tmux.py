"""A tmux pane whose own command is DSH. Nothing is ever typed into a pane."""

import re
from pathlib import Path

from dsh_rebound.base.processes import Pid
from dsh_rebound.mechanisms.commands import ask, program
from dsh_rebound.mechanisms.owner import Claim, Owner, Target

_REMAIN = "remain-on-exit"
_BEFORE = "@dsh-rebound-remain"
"""The pane's own value, kept in the pane for as long as ours stands in for it."""


async def detect(target: Target) -> Claim | None:
    socket, pane = target.env.get("TMUX", "").rsplit(",", 2)[0], target.env.get("TMUX_PANE")
    depth = target.below("tmux") if socket and pane else None
    if depth is None or not pane or target.tie(depth) not in ("direct", "wrapped"):
        return None
    main, server = target.ancestors[depth : depth + 2]
    # A client of another version may be refused.
    tmux = [server.exe() if Path(server.exe()).is_file() else program("tmux", server), "-S", socket]
    pane_pid = [*tmux, "display-message", "-p", "-t", pane, "pid #{pane_pid}"]
    said = await ask([*pane_pid, ";", "show-options", "-p", "-t", pane])
    options = dict(re.findall(r"(?m)^(\S+) (.*)$", said))
    if options.get("pid") != str(main.pid):
        return None
    before = options.get(_BEFORE) or options.get(_REMAIN) or "unset"
    option = ["set-option", "-p", "-t", pane]
    restore = ["-u", _REMAIN] if before == "unset" else [_REMAIN, before]
    owner = Owner(
        name="tmux",
        evidence=f"Process {main.pid} is the own command of the tmux pane {pane}.",
        stop=[[*tmux, *option, _BEFORE, before, ";", *option, _REMAIN, "on"]],
        respawn=[*tmux, "respawn-pane", "-k", "-t", pane, "--"],
        tidy=[[*tmux, *option, *restore, ";", *option, "-u", _BEFORE]],
        daemon=Pid.of(server),
        alive=[*tmux, "list-panes", "-a", "-F", "#{pane_id}"],
        forgotten_pattern=rf"(?ms)\A(?!.*^{re.escape(pane)}$)",
        logs=[[*tmux, "capture-pane", "-p", "-J", "-S", "-2000", "-t", pane]],
    )
    return Claim(owner, depth)
