"""The table of process managers, and the question of which one owns a DSH."""

import asyncio
from contextlib import suppress

import psutil

from dsh_rebound.base.errors import ReboundError, our_fault
from dsh_rebound.base.processes import environment
from dsh_rebound.dsh.address import Address
from dsh_rebound.dsh.process import listeners
from dsh_rebound.dsh.process.listeners import Listener
from dsh_rebound.mechanisms import (
    docker,
    forever,
    launchd,
    log_files,
    own_container,
    pm2,
    podman,
    runit,
    s6,
    supervisord,
    systemd,
    tmux,
    windows_service,
)
from dsh_rebound.mechanisms.owner import Claim, Detector, Owner, Target

DETECTORS: list[Detector] = [
    docker.detect,
    podman.detect,
    tmux.detect,
    pm2.detect,
    forever.detect,
    supervisord.detect,
    runit.detect,
    s6.detect,
    systemd.detect,
    launchd.detect,
    windows_service.detect,
    own_container.detect,
]


def target_of(address: Address, listener: Listener | None) -> Target:
    """A proxy's manager is not DSH's, so the ancestors of any other listener are left out."""
    if listener:
        dsh = listener.pid.process() if listener.launch else None
    else:
        dsh = listeners.of_another_user(address)
    ancestors = []
    if dsh:
        with suppress(psutil.Error):
            ancestors = [dsh, *dsh.parents()]
    # In a container, the paths and PIDs that the environment names are not ours.
    env = environment(dsh) if dsh and listeners.shares_namespace(dsh, "pid") else {}
    return Target(address, listener, ancestors, env)


async def owner_of(address: Address, listener: Listener | None) -> Owner | None:
    """The nearest manager that itself confirms the process."""
    target = await asyncio.to_thread(target_of, address, listener)
    answers = await asyncio.gather(*(ask(target) for ask in DETECTORS), return_exceptions=True)
    if claims := [answer for answer in answers if isinstance(answer, Claim)]:
        for answer in answers:
            if not isinstance(answer, Claim | ReboundError | psutil.Error | OSError | None):
                our_fault(answer)
        owner = min(claims, key=lambda claim: claim.depth).owner
        if target.env and (files := log_files.written_by(target.ancestors[0].pid)):
            owner.logs, owner.log_files = [], files
        return owner
    # A manager that could not be asked may be the owner: starting a copy beside its own is worse.
    for answer in answers:
        if isinstance(answer, psutil.Error | OSError):
            message = f"The manager above DSH can't be looked at: {answer}."
            raise ReboundError("manager_failed", message) from answer
        if isinstance(answer, BaseException):
            raise answer
    return None
