"""DSH's silence and our own bugs are told apart, and neither strands a conversation."""

import logging

import pytest

from dsh_rebound.protocol import requests
from dsh_rebound.resume.auto_continue import AutoContinuer
from tests.simulation.computer import PORT
from tests.simulation.world import World


@pytest.fixture(params=[True, False], ids=["bridge", "no bridge"])
def world(request):
    """A turn runs with a message queued, and the keeper watches."""
    with World(bridge=request.param) as made:
        made.do(lambda: made.start_by_hand(PORT), 1)
        made.do(made.open_tab, 1)
        made.do(lambda: [made.send("a"), made.send("a")], 1)
        yield made


def reply(world, request, seconds=1):
    return world.do(lambda: world.ask(request), seconds).result()


def restart_and_lose(world, answers):
    done = world.do(lambda: world.ask(requests.Restart(now=True)), 0.5)
    world.computer.answers_to_lose = answers
    world.do(then=110)
    return done.result()


def keys(world):
    session = world.home.session("a")
    return [each.key for each in (*session.heard, *session.queue)]


def traces(world):
    """The faults that were logged, which from here on no longer count against the keeper."""
    faults = [record for _, record in world.log.records if record.levelno >= logging.ERROR]
    world.log.records.clear()
    return [record.exc_info[0] for record in faults]


def test_a_call_that_times_out_in_a_resume_is_tried_again(world):
    assert restart_and_lose(world, 1).resumed == ["a"]
    assert keys(world) == ["message 0", "rebound-1", "message 1"]


def test_a_session_whose_calls_all_time_out_is_held_for_one_click(world):
    assert restart_and_lose(world, 3).held == ["a"]
    [held] = reply(world, requests.Status()).instances[0].held
    assert held.reason == "undeliverable" and "did not answer within 30 s" in held.detail

    assert reply(world, requests.Resume()).sessions == ["a"]
    assert keys(world) == ["message 0", "rebound-1", "message 1"]


def test_a_bug_in_our_observer_is_logged_as_ours_and_the_resume_still_happens(world, monkeypatch):
    def fail(*_):
        raise KeyError("ours")

    monkeypatch.setattr(AutoContinuer, "on_change", fail)
    monkeypatch.setattr(world.promises, "check", lambda: None)

    assert reply(world, requests.Restart(now=True), 5).resumed == ["a"]

    problem = reply(world, requests.Status()).instances[0].problem
    assert problem.code == "internal" and "KeyError" in problem.message
    assert traces(world) == [KeyError, KeyError]  # once for each boot


def test_a_detector_that_raises_is_a_problem_of_its_instance_and_starts_no_copy(world, monkeypatch):
    async def fail(*_):
        raise KeyError("ours")

    monkeypatch.setattr(world.computer, "owner_of", fail)
    monkeypatch.setattr(world.promises, "check", lambda: None)
    world.do(world.kill_keeper)
    world.do(world.open_tab, 1)

    [view] = reply(world, requests.Status()).instances

    assert (view.state, view.problem.code) == ("running", "internal")
    assert view.mechanism == ("in-place" if world.home.bridge else None)
    assert traces(world) == [KeyError]
