"""The keeper's life: it serves until it has had nothing to do for a while."""

import asyncio
import logging
import os
import signal
import sys
import time
from contextlib import suppress
from logging.handlers import RotatingFileHandler

from dsh_rebound.base import files, paths
from dsh_rebound.base.errors import ReboundError
from dsh_rebound.base.redact import redact
from dsh_rebound.client import endpoint, spawn
from dsh_rebound.dsh.process import quick_boot
from dsh_rebound.install import refresh
from dsh_rebound.keeper.context import Context
from dsh_rebound.keeper.registry import Registry
from dsh_rebound.keeper.server import Door

_IDLE_SECONDS = 600
_ROUND_SECONDS = 2


class _RedactedLog(logging.Formatter):
    def __init__(self, context: Context) -> None:
        super().__init__("%(asctime)s %(message)s")
        self._secrets = context.secrets

    def format(self, record: logging.LogRecord) -> str:
        return redact(super().format(record), self._secrets())


async def _live(context: Context) -> None:
    registry = Registry(context)
    door = Door(registry)
    registry.take_over()
    await door.open()
    files.save(endpoint.path(), door.endpoint, durable=False)
    context.spawn(asyncio.to_thread(refresh.bring_up_to_date))
    context.spawn(_keep_house(door))
    if sys.platform != "win32":
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, _leave, registry)
    await context.changed.until(
        lambda: door.retiring and not any(i.journal.job for i in registry.instances)
    )
    await asyncio.sleep(0.01)  # the last replies are on their way out
    _leave(registry)


async def _keep_house(door: Door) -> None:
    registry, needed_at = door.registry, time.monotonic()
    await registry.context.started()
    registry.context.spawn(asyncio.to_thread(quick_boot.prune))
    store = registry.context.settings
    known = (store(), store.problem)
    while True:
        await asyncio.sleep(_ROUND_SECONDS)
        if door.clients or any(i.up or i.journal.job for i in registry.instances):
            needed_at = time.monotonic()
        if time.monotonic() - needed_at > _IDLE_SECONDS:
            _leave(registry)
        if not paths.keeper_lock().exists():
            os._exit(0)  # our state was deleted, and another keeper may have begun anew
        if endpoint.read() != door.endpoint:
            with suppress(ReboundError):
                files.save(endpoint.path(), door.endpoint, durable=False)
        if known != (store(), store.problem):
            known = (store(), store.problem)
            registry.context.changed.fire()


def _leave(registry: Registry) -> None:
    """Without unwinding: launchers and managers' commands must go on undisturbed."""
    for instance in registry.instances:
        instance.try_save()
    endpoint.path().unlink(missing_ok=True)
    os._exit(0)


def run() -> None:
    log = RotatingFileHandler(spawn.log_path(), maxBytes=1 << 20, backupCount=1, encoding="utf-8")
    context = Context()
    log.setFormatter(_RedactedLog(context))
    logging.basicConfig(handlers=[log], level=logging.INFO)
    logging.getLogger("websockets").setLevel(logging.CRITICAL)
    logging.getLogger("watchfiles").setLevel(logging.WARNING)
    asyncio.run(_live(context))
