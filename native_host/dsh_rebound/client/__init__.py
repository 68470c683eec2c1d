"""Reaching the keeper, and starting one when there is none."""

import time
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any

from dsh_rebound.base import release
from dsh_rebound.base.errors import ReboundError
from dsh_rebound.client import endpoint
from dsh_rebound.client.endpoint import Endpoint, Gone
from dsh_rebound.protocol import requests
from dsh_rebound.protocol.views import Overview

if TYPE_CHECKING:
    from dsh_rebound.client.connection import Connection

_START_SECONDS = 20


def reach(found: Endpoint) -> "Connection":
    """Connect to this keeper, or raise `Gone`. The slow import waits until one is listening."""
    connected = endpoint.open_socket(found)
    from dsh_rebound.client.connection import Connection

    return Connection(connected, found)


def running() -> "Connection | None":
    """Connect to the keeper if there is one."""
    with suppress(Gone):
        if found := endpoint.read():
            return reach(found)
    return None


def _outdated(found: Endpoint) -> bool:
    return release.is_older(found.release, found.installed_at)


def retire(client: "Connection", *, forget_variables: bool = False) -> bool:
    """Ask a keeper to exit, and wait until it has.

    False if it must first finish a restart, or start a DSH whose variables only it has.
    """
    if client.ask(requests.Retire(forget_variables=forget_variables))["message"]:
        return False
    with client, suppress(Gone):
        while True:
            client.receive()
    return True


def connect() -> "Connection":
    """Connect to the keeper. Start one if there is none, or in place of an older release."""
    client = running()
    with suppress(Gone):
        if client and not (_outdated(client.endpoint) and retire(client)):
            return client

    from dsh_rebound.client import spawn

    deadline = time.monotonic() + _START_SECONDS
    for command in spawn.commands():
        child = spawn.spawn(command)
        import_module("dsh_rebound.client.connection")  # slow, so done while the keeper starts
        # A new keeper exits with 0 if another one is running already.
        while not child.poll() and time.monotonic() < deadline:
            if client := running():
                return client
            time.sleep(0.005)
    raise ReboundError("keeper_unreachable", f"The keeper does not answer. See {spawn.log_path()}.")


def ask(request: requests.Request, on_news: Callable[[Overview], None] | None = None) -> Any:
    """Send one request. If the keeper is killed meanwhile, send it again to a new one."""
    for _ in range(5):
        with suppress(Gone), connect() as client:
            return client.ask(request, on_news)
    raise ReboundError(
        "keeper_unreachable", "The keeper keeps hanging up. Run `dsh-rebound doctor`."
    )
