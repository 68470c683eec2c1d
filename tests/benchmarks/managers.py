"""Each manager's own restart beside ours through it: `python -m tests.benchmarks.managers [N]`."""

import asyncio
import json
import sys
import time
from statistics import median

from dsh_rebound import client
from dsh_rebound.base.errors import ReboundError
from dsh_rebound.base.files import load
from dsh_rebound.client import endpoint
from dsh_rebound.dsh import address
from dsh_rebound.instance.system import System
from dsh_rebound.protocol import requests
from tests.support import managers

KINDS = "Systemd Docker Compose Pm2 Supervisord Runit S6 Forever Tmux"
BUDGET_MS = 150
_REST_SECONDS = 2
"""Lets DSH finish its own start-up work, and outlasts the throttles of runit and s6."""


async def _until_ready_again(world, act):
    """Milliseconds from `act` to the `ready` frame of the next boot, as a page would see it."""
    api = System().adapter(address.parse(world.url))
    api.route.cookie = "; ".join(f"{name}={value}" for name, value in world.http.cookies.items())
    old = await api.connect()
    began = time.perf_counter()
    acting = asyncio.create_task(asyncio.to_thread(act))
    async with asyncio.timeout(120):
        async for _ in old.updates():
            pass
        new = None
        while not new:
            await asyncio.sleep(0.01)
            try:
                new = await api.connect()
            except ReboundError:
                continue
    took = time.perf_counter() - began
    new.close()
    await acting
    return took * 1000


def _measure(manager, rounds):
    world = manager.world
    world.configure(restart={"storm_restarts": 1000, "quick_boot": False})
    manager.begin()
    keeper = load(world.state / "keeper.json", endpoint.Endpoint, 1)

    def through_us():
        with client.reach(keeper) as connection:
            outcome = connection.ask(requests.Restart(url=world.url))
        assert outcome["ok"] and outcome["mechanism"] == manager.name, outcome

    times = {"own_ms": [], "ours_ms": [], "cli_start_ms": []}
    for _ in range(rounds):
        for name, act in (("own_ms", manager.restart), ("ours_ms", through_us)):
            world.watched(world.url)
            time.sleep(_REST_SECONDS)
            times[name].append(asyncio.run(_until_ready_again(world, act)))
        began = time.perf_counter()
        world.text("--version")
        times["cli_start_ms"].append((time.perf_counter() - began) * 1000)
    figures = {name: round(median(values)) for name, values in times.items()}
    return figures | {"share_ms": figures["ours_ms"] - figures["own_ms"]}


def measure(rounds=7, kinds=KINDS) -> dict:
    """Medians for each manager, or what the machine lacks to run it."""
    results = {}
    for name in kinds.split():
        kind = getattr(managers, name)
        if lacking := kind.lacking():
            results[name.lower()] = {"needs": lacking}
            continue
        with managers.managing(kind) as manager:
            results[name.lower()] = _measure(manager, rounds)
    return results


def report(measured):
    yield "| Manager | Its own restart, ms | Through us, ms | Our share, ms |\n|---|---|---|---|"
    for name, found in measured.items():
        cells = [
            found.get(key, f"needs {found.get('needs')}")
            for key in ("own_ms", "ours_ms", "share_ms")
        ]
        yield f"| {name} | {' | '.join(map(str, cells))} |"


if __name__ == "__main__":
    measured = measure(int(sys.argv[1]) if sys.argv[1:] else 7, " ".join(sys.argv[2:]) or KINDS)
    print(json.dumps(measured, indent=1))
    sys.exit(any(found.get("share_ms", 0) >= BUDGET_MS for found in measured.values()))
