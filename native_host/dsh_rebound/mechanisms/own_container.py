"""A DSH that is the main process of the container that we are in too."""

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.mechanisms.owner import Claim, Target


async def detect(target: Target) -> Claim | None:
    depth = target.depth_of(1)
    if depth is not None and target.tie(depth) in ("direct", "wrapped"):
        raise ReboundError(
            "no_mechanism",
            "DSH is the main process of this container, which would end with it. Add the bridge "
            "with `dsh-rebound install`, or restart the container from outside.",
        )
    return None
