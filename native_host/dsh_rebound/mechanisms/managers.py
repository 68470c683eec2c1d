"""The table of process managers, and the question of which one owns a DSH."""

import asyncio
from contextlib import suppress

import psutil

from dsh_rebound.dsh.address import Address
from dsh_rebound.dsh.process import Listener
from dsh_rebound.mechanisms.owner import Claim, Detector, Owner, Target
from dsh_rebound.processes import environment

DETECTORS: list[Detector] = []


async def owner_of(address: Address, listener: Listener | None) -> Owner | None:
    """The nearest manager that itself confirms the process."""
    ancestors = []
    if listener and (process := listener.pid.process()):
        with suppress(psutil.Error):
            ancestors = [process, *process.parents()]
    target = Target(address, listener, ancestors, environment(ancestors[0]) if ancestors else {})
    answers = await asyncio.gather(*(ask(target) for ask in DETECTORS), return_exceptions=True)
    if claims := [answer for answer in answers if isinstance(answer, Claim)]:
        return min(claims, key=lambda claim: claim.depth).owner
    # A manager that could not be asked may be the owner: starting a copy beside its own is worse.
    for answer in answers:
        if isinstance(answer, BaseException):
            raise answer
    return None
