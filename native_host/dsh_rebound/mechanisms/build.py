"""Making the mechanism of a given name for one DSH."""

from collections.abc import Callable
from pathlib import Path

import msgspec
from msgspec.structs import replace

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.base.processes import Pid
from dsh_rebound.base.settings import RestartSettings
from dsh_rebound.dsh.address import Address
from dsh_rebound.dsh.api.bridge import Bridge
from dsh_rebound.dsh.process import quick_boot
from dsh_rebound.dsh.process.command import Launch
from dsh_rebound.dsh.process.listeners import Listener
from dsh_rebound.mechanisms import in_place
from dsh_rebound.mechanisms.base import Mechanism
from dsh_rebound.mechanisms.managed import Managed
from dsh_rebound.mechanisms.owner import Owner
from dsh_rebound.mechanisms.relaunch import Relaunch
from dsh_rebound.protocol.views import Note


class Facts(msgspec.Struct, frozen=True, kw_only=True):
    address: Address
    settings: RestartSettings
    dsh: Listener | None
    """Only where the process is proven to be the boot that the job is about."""
    local_pid: Pid | None
    """The last process, if it is this user's and on this machine."""
    frozen: bool
    bridge: Bridge | None
    old_boot_holds_process: Callable[[], bool]
    owner: Owner | None
    launch: Launch | None
    missing_variables: list[str]
    log: Path


def mechanism(name: str, facts: Facts) -> Mechanism:
    settings, launch = facts.settings, facts.launch
    grace = settings.stop_grace_seconds
    if name in in_place.NAMES:
        holds = facts.old_boot_holds_process
        return in_place.InPlace(name, facts.bridge, facts.local_pid, grace, holds, _preload(facts))
    if name == "command":
        command = [list(settings.command)]
        own = Owner(name="command", evidence="", restart=command, start=command)
        return Managed(own, settings.boot_timeout_seconds)
    owner = facts.owner if name != "relaunch" else None
    if owner and not owner.respawn:
        return Managed(owner, grace, facts.dsh, frozen=facts.frozen)
    if not launch:
        raise ReboundError("no_mechanism", "The command that started this DSH is not known.")
    if preload := _preload(facts):
        launch = replace(launch, env=launch.env | preload.variables)
    pid = facts.dsh.pid if facts.dsh else None
    relaunch = Relaunch(launch, facts.address, pid, grace, facts.log, owner)
    if facts.missing_variables:
        message = (
            f"These variables could not be restored: {', '.join(facts.missing_variables)}. "
            "Run `dsh-rebound restart` from a shell that has them."
        )
        relaunch.notes += (Note("variables", message),)
    return relaunch


def _preload(facts: Facts) -> quick_boot.Preload | None:
    """A start, which is also the second attempt after a failed restart, goes without it."""
    wanted = facts.settings.quick_boot and facts.dsh
    return quick_boot.prepare(facts.launch.env) if wanted and facts.launch else None
