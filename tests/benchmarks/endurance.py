"""Restart after restart: does anything fail or grow?"""

from dsh_rebound.keeper import protocol
from dsh_rebound.sandbox.model import Wait
from dsh_rebound.sandbox.world import until
from tests.support.world import CARRY_ON, World


def report(count):
    """A turn is cut and resumed each time. In place and relaunch take turns."""
    yield "| After | Keeper MB | Descriptors | Threads | Processes | State kB |\n|---|---|---|---|---|---|"
    with World() as world:
        world.on(CARRY_ON, ["Carrying on", Wait()])
        world.begin(bridge=True)
        session, keeper = world.mid_answer(), world.keeper()
        for number in range(1, count + 1):
            mechanism = ("relaunch", "in-place")[number % 2]
            world.configure(restart={"mechanism": mechanism, "storm_restarts": 1000})
            done = world.ask(protocol.Restart(url=world.url, now=True))
            assert (done["ok"], done["mechanism"], done["resumed"]) == (
                True,
                mechanism,
                [session],
            ), done
            until(lambda n=number: len(world.model.requests) == n + 1)
            if number % max(1, count // 5) == 0 or number == 10:
                stored = sum(file.stat().st_size for file in world.state.rglob("*"))
                figures = (
                    number,
                    keeper.memory_info().rss / 1e6,
                    keeper.num_fds(),
                    keeper.num_threads(),
                )
                figures += (len(world.processes()), stored / 1000)
                yield f"| {' | '.join(f'{figure:.0f}' for figure in figures)} |"
        assert world.keeper() == keeper
