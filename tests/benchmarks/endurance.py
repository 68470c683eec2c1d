"""Restart after restart: does anything fail or grow?"""

from dsh_rebound.protocol import requests
from tests.support.world import World


def report(count):
    """In place and relaunch take turns. Every fifth restart cuts a turn that has a queue."""
    yield "| After | Keeper MB | Descriptors | Threads | Processes | Cache kB | Other state kB |"
    yield "|---|---|---|---|---|---|---|"
    with World() as world:
        world.begin(bridge=True)
        keeper = world.keeper()
        for number in range(1, count + 1):
            mechanism = ("relaunch", "in-place")[number % 2]
            world.configure(restart={"mechanism": mechanism, "storm_restarts": 1000})
            cut = [world.mid_answer("queued")] if number % 5 == 0 else []
            done = world.ask(requests.Restart(url=world.url, now=True))
            assert (done["ok"], done["mechanism"], done["resumed"]) == (True, mechanism, cut), done
            for session in cut:
                assert world.finished(session, 3) == ["SLOW", "<notice>", "queued"]
            if number % 100 == 0 or number in (10, count):
                cache, whole = _kilobytes(world.state / "quick-boot"), _kilobytes(world.state)
                figures = [number, keeper.memory_info().rss / 1e6, keeper.num_fds()]
                figures += [keeper.num_threads(), len(world.processes()), cache, whole - cache]
                yield f"| {' | '.join(f'{figure:.0f}' for figure in figures)} |"
        assert world.keeper() == keeper


def _kilobytes(folder):
    return sum(file.stat().st_size for file in folder.rglob("[!.]*")) / 1000
