"""The keeper's main loop. It leaves when it has had nothing to do or to keep for a while."""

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
from dsh_rebound.instance.context import Context
from dsh_rebound.instance.system import System
from dsh_rebound.keeper.registry import Registry
from dsh_rebound.keeper.server import Server

_IDLE_SECONDS = 600
_ROUND_SECONDS = 2


class _RedactedLog(logging.Formatter):
    def __init__(self, context: Context) -> None:
        super().__init__("%(asctime)s %(message)s")
        self._secrets = context.secrets

    def format(self, record: logging.LogRecord) -> str:
        return redact(super().format(record), self._secrets())


async def _serve(context: Context) -> None:
    registry = Registry(context)
    server = Server(registry)
    registry.take_over()
    await server.open()
    files.save(endpoint.path(), server.endpoint, durable=False)
    context.spawn(asyncio.to_thread(refresh.bring_up_to_date))
    context.spawn(_check_regularly(server))
    if sys.platform != "win32":
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, _leave, registry)
    await context.changed.until(lambda: server.retiring and not server.reason_to_stay())
    await asyncio.sleep(0.01)  # the last replies are on their way out
    _leave(registry)


async def _check_regularly(server: Server) -> None:
    registry, needed_at = server.registry, time.monotonic()
    await registry.context.started()
    registry.context.spawn(asyncio.to_thread(quick_boot.prune))
    store = registry.context.settings
    known = (store(), store.problem)
    while True:
        await asyncio.sleep(_ROUND_SECONDS)
        if server.clients or any(i.state.up or i.state.job for i in registry.instances):
            needed_at = time.monotonic()
        if time.monotonic() - needed_at > _IDLE_SECONDS:
            if not server.reason_to_stay():
                _leave(registry)
            needed_at = time.monotonic()
        if not paths.keeper_lock().exists():
            os._exit(0)  # our state was deleted, and another keeper may have begun anew
        if endpoint.read() != server.endpoint:
            with suppress(ReboundError):
                files.save(endpoint.path(), server.endpoint, durable=False)
        if known != (store(), store.problem):
            known = (store(), store.problem)
            registry.context.changed.fire()


def _leave(registry: Registry) -> None:
    """Exit without unwinding, so that launchers and managers' commands go on undisturbed."""
    for instance in registry.instances:
        instance.try_save()
    endpoint.path().unlink(missing_ok=True)
    os._exit(0)


def run() -> None:
    log = RotatingFileHandler(spawn.log_path(), maxBytes=1 << 20, backupCount=1, encoding="utf-8")
    context = Context(System())
    log.setFormatter(_RedactedLog(context))
    logging.basicConfig(handlers=[log], level=logging.INFO)
    logging.getLogger("websockets").setLevel(logging.CRITICAL)
    logging.getLogger("watchfiles").setLevel(logging.WARNING)
    asyncio.run(_serve(context))
