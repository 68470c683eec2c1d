"""What takes minutes or hours: a provider's retry time, and a keeper with nothing to do."""

import time
from unittest import mock

import pytest
from msgspec.structs import replace

from dsh_rebound.dsh.api.events import TurnEnd, TurnStart
from dsh_rebound.keeper import daemon, overview
from dsh_rebound.keeper.server import Server
from dsh_rebound.protocol import requests
from tests.simulation.computer import PORT
from tests.simulation.world import World

HOUR = 3600


@pytest.fixture
def world():
    with World(bridge=True) as made:
        yield made


def boot(world, **variables):
    """Start DSH by hand. Any DSH that follows has the same variables."""
    plain = type(world.computer)._launch

    def launch(process):
        made = plain(world.computer, process)
        return replace(made, env=made.env | variables)

    world.computer._launch = launch
    world.do(lambda: world.start_by_hand(PORT), 1)
    world.do(world.open_tab, 1)


def rate_limited(world, seconds):
    session = world.home.session("a")
    world.do(lambda: world.send("a"), 1)
    world.do(lambda: session.end("error", "RATE_LIMIT", 429, "", "transient", seconds), 1)
    return session


def shown(world):
    return world.do(lambda: overview.view(world.instances[0]))


@pytest.mark.parametrize("seconds", [200, 6 * HOUR])
def test_one_continuation_comes_when_the_retry_time_has_passed(world, seconds):
    boot(world)
    session = rate_limited(world, seconds)
    due = session.of_kind(TurnEnd)[0].at + seconds

    world.do(world.kill_keeper, 10)
    world.do(world.open_tab, 10)
    world.do(lambda: world.ask(requests.Restart()), 20)
    world.do(world.dsh.kill, 10)
    boot(world)
    assert [each.at for each in shown(world).scheduled] == [due]
    world.do(then=seconds)

    [_, continued] = session.of_kind(TurnStart)
    assert due <= continued.at < due + 1 and not shown(world).scheduled


def test_a_wait_of_over_six_hours_is_held(world):
    boot(world)
    session = rate_limited(world, 6 * HOUR + 1)
    world.do(then=HOUR)
    assert [held.reason for held in shown(world).held] == ["long_wait"] and session.turn == 1


def test_no_time_is_promised_within_a_pause_or_after_the_user_has_gone_on(world):
    boot(world)
    session = rate_limited(world, HOUR)
    world.do(lambda: world.ask(requests.Pause(seconds=2 * HOUR)), 1)
    assert [held.reason for held in shown(world).held] == ["paused"] and not shown(world).scheduled
    world.do(lambda: world.ask(requests.Pause(off=True)), 1)
    world.do(lambda: world.ask(requests.Resume()), 1)  # for those that are held
    assert shown(world).scheduled and session.turn == 1

    world.do(world.kill_keeper)
    world.do(lambda: world.send("a"), 1)
    world.do(lambda: session.end("completed"))
    world.do(world.open_tab, 1)
    assert not shown(world).scheduled


def test_a_resume_that_waited_past_the_window_for_a_key_goes_on_once_dsh_has_it(world):
    boot(world, MY_API_KEY="a-secret-value")
    world.do(lambda: world.send("a"), 1)
    world.do(lambda: world.ask(requests.Stop(now=True)), 5)
    world.do(world.kill_keeper, HOUR)
    del world.computer._launch
    world.do(lambda: world.ask(requests.Start()), HOUR)
    world.do(world.dsh.terminate, 5)
    boot(world)
    assert [held.reason for held in shown(world).held] == ["variables"]

    world.do(world.dsh.terminate, 5)
    boot(world, MY_API_KEY="a-secret-value")
    assert world.home.session("a").turn == 2 and not shown(world).held


def test_a_variable_that_a_person_has_left_out_is_not_asked_for_again(world):
    boot(world, MY_SETTING="1")
    world.do(lambda: world.ask(requests.Stop()), 5)
    world.do(world.kill_keeper)
    del world.computer._launch
    world.do(lambda: world.ask(requests.Start()), 5)
    assert shown(world).missing_variables == ["MY_SETTING"]
    world.do(lambda: world.send("a"), 1)
    world.do(lambda: world.ask(requests.Restart(now=True)), 10)
    assert world.home.session("a").turn == 2  # that turn began without it

    world.do(world.dsh.terminate, 5)
    boot(world)
    assert shown(world).missing_variables == []


@pytest.mark.parametrize(
    ("variables", "managed", "stays"),
    [
        ({"MY_API_KEY": "a-secret-value"}, False, True),
        ({"MY_API_KEY": "a-secret-value"}, True, False),
        ({"DSH_TELEMETRY_DISABLED": "1", "WINDOWID": "7"}, False, False),
    ],
)
def test_an_idle_keeper_stays_only_for_variables_that_would_be_lost(variables, managed, stays):
    with (
        World(bridge=True, managed=managed) as world,
        mock.patch.object(daemon, "time", mock.Mock(monotonic=lambda: time.time())),
        mock.patch.object(daemon, "_leave") as leave,
    ):
        boot(world, **variables)
        world.do(lambda: world.ask(requests.Stop()), 5)
        daemon.paths.keeper_lock().touch()
        server = Server(world.registry)
        world.do(lambda: world.registry.context.spawn(daemon._check_regularly(server)), 1300)
        assert leave.called != stays
