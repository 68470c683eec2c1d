"""Waiting for a burst of changes in some folders to settle."""

import asyncio
from collections.abc import AsyncGenerator, Collection
from contextlib import aclosing

_QUIET_MS = 400
_LONGEST_BURST_MS = 1500
_TICK_MS = 1000
_POLL_SECONDS = 2


async def ticks(folders: Collection[str]) -> AsyncGenerator[bool, None]:
    """Yields whether anything may have changed, after each burst and about once a second."""
    from watchfiles import awatch  # not loaded by a keeper that watches nothing

    changes = awatch(
        *folders,
        watch_filter=None,
        recursive=False,
        step=_QUIET_MS,
        debounce=_LONGEST_BURST_MS,
        rust_timeout=_TICK_MS,
        yield_on_timeout=True,
        ignore_permission_denied=True,
    )
    try:
        async with aclosing(changes):
            first = True  # covers what happened before the watch was in place
            async for burst in changes:
                yield first or bool(burst)
                first = False
    except (OSError, RuntimeError):  # A folder has just gone, or the system is out of watches.
        await asyncio.sleep(_POLL_SECONDS)
        yield True
