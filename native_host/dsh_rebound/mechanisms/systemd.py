"""A service of the system's systemd or of the user's."""

import os

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.mechanisms import cgroups
from dsh_rebound.mechanisms.cgroups import Unit
from dsh_rebound.mechanisms.commands import Argv, ask, program
from dsh_rebound.mechanisms.owner import Claim, Owner, Target

_ALIVE = (
    r"(?ms)\A(?=.*^InvocationID=(?P<run>\w+))?"
    r"(?:(?=.*^SubState=(?:auto-restart|failed))(?=.*^ExecMainStatus=(?P<code>\d+))"
    r"|(?=.*^ActiveState=(?:active|activating|deactivating|reloading))|(?=.*^Job=\d))"
)


def _systemctl(unit: Unit, *words: str) -> Argv:
    scope = "--system" if unit.user is None else "--user"
    return [program("systemctl"), scope, "--no-ask-password", *words, "--", unit.name]


def _env(unit: Unit) -> dict[str, str]:
    if unit.user is None:
        return {}
    if unit.user != os.getuid():
        message = f"DSH runs in {unit.name}, which belongs to the systemd of user {unit.user}."
        raise ReboundError("no_mechanism", message)
    return {"XDG_RUNTIME_DIR": os.environ.get("XDG_RUNTIME_DIR") or f"/run/user/{unit.user}"}


async def show(unit: Unit) -> dict[str, str]:
    command = _systemctl(unit, "show", "--property=MainPID,Restart,KillMode,Transient")
    lines = (await ask(command, _env(unit))).splitlines()
    return dict(line.partition("=")[::2] for line in lines)


def owner(unit: Unit, evidence: str) -> Owner:
    # This also resets the start limit, which five quick restarts would reach.
    reset = _systemctl(unit, "reset-failed")
    state = "--property=LoadState,ActiveState,SubState,Job,InvocationID,ExecMainStatus"
    journal = "--unit" if unit.user is None else "--user-unit"
    return Owner(
        name="systemd",
        evidence=evidence,
        restart=[reset, _systemctl(unit, "--no-block", "restart")],
        stop=[_systemctl(unit, "--no-block", "stop")],
        start=[reset, _systemctl(unit, "--no-block", "start")],
        harmless="Failed to reset failed state",
        alive=_systemctl(unit, "show", state),
        alive_pattern=_ALIVE,
        generation=_systemctl(unit, "show", "--property=InvocationID"),
        logs=[["journalctl", f"{journal}={unit.name}", "--lines=2000", "--output=cat", "--quiet"]],
        env=_env(unit),
    )


async def detect(target: Target) -> Claim | None:
    top = target.below("systemd", "init")
    unit = cgroups.service(cgroups.read(target.ancestors[0].pid)) if top is not None else None
    if top is None or not unit or target.tie(top) == "inside":
        return None
    facts = await show(unit)
    depth = target.depth_of(int(facts.get("MainPID") or 0))
    if depth is None:
        return None
    if target.tie(depth) == "unclear" and facts.get("Restart") == "no":
        return None  # such as a terminal that was given DSH as its command
    if not target.is_for_dsh(depth, f"systemd's {unit.name}"):
        return None
    kind = "system" if unit.user is None else "user"
    found = owner(
        unit, f"systemd names process {facts['MainPID']} as that of the {kind} unit {unit.name}."
    )
    found.preferred = target.tie(depth) == "direct"
    found.orphans = depth > 0 and facts.get("KillMode") in ("process", "none")
    if facts.get("Transient") == "yes":
        found.forgotten_pattern = "LoadState=not-found"
        found.start = [_systemctl(unit, "--no-block", "start")]  # a reset would unload it
    return Claim(found, depth)
