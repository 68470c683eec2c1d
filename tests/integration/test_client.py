"""A client's connection to a real keeper."""

import json
import threading

import msgspec
import pytest

from dsh_rebound import client
from dsh_rebound.client.endpoint import Gone
from dsh_rebound.protocol import requests
from tests.support.world import World


@pytest.fixture
def world():
    with World() as made:
        made.ok("config")  # starts a keeper
        yield made


def test_one_thread_sends_while_another_receives(world):
    numbers = range(1, 201)
    with world.connect() as keeper:

        def send():
            for number in numbers:
                keeper.send(msgspec.json.encode(requests.Config(id=number)) + b" " * 100_000)

        threading.Thread(target=send, daemon=True).start()
        replies = [json.loads(keeper.receive()) for _ in numbers]
    assert sorted(reply["id"] for reply in replies if reply["ok"]) == list(numbers)


def test_a_killed_keeper_is_gone_for_every_call(world):
    with world.connect() as keeper:
        world.kill(world.keeper())
        for call in (keeper.receive, lambda: keeper.send(b"{}"), world.connect):
            with pytest.raises(Gone):
                call()


def test_a_keeper_that_refuses_the_secret_is_gone(world):
    with world.connect() as keeper, pytest.raises(Gone):
        client.reach(msgspec.structs.replace(keeper.endpoint, secret="stale"))


def test_closing_needs_no_answer_and_leaves_no_thread(world, caplog):
    before = set(threading.enumerate())
    with world.connect():
        started = set(threading.enumerate()) - before
        world.keeper().suspend()
    for thread in started:
        thread.join()
    assert not caplog.records
