"""The loop guard on a real DSH: what it interrupts, and what it leaves alone."""

import threading
import time
from itertools import count

import pytest

from dsh_rebound.demo.model import Call, Wait
from dsh_rebound.demo.sandbox import until
from dsh_rebound.dsh.api import events
from dsh_rebound.protocol import requests
from tests.support.transcripts import zeros

AFTER_LOOP = "repeating yourself"
SAME_CALL = Call("glob", {"pattern": "nothing-*"})


def bash(command):
    return Call("bash", {"command": command, "description": "Run a command"})


def decisions(world, session):
    found = world.ask(requests.History(url=world.url))["decisions"]
    return [(d["continued"], d["reason"]) for d in reversed(found) if d["session"] == session]


def decided(world, session):
    return until(lambda: decisions(world, session) or time.sleep(0.1), what="a decision")


def play(world, messages):
    """A session in which the model sends these messages, and then ends its turn."""
    script = iter(messages)
    world.rules = {"": lambda _: next(script, ["Done."])}
    return world.new_session("work")


def assert_untouched(world, session):
    assert world.finished(session) == ["work"]
    assert world.endings(session) == ["completed"]
    assert decisions(world, session) == []


def test_each_kind_of_loop_is_interrupted_once_and_keeps_its_queue(either):
    go, numbers = threading.Event(), count()

    def answer(request):
        if AFTER_LOOP in request.news or "queued" in request.news:
            return ["Another way."]
        if "<stream>" in request.text:
            return [Wait(go), *["I will now think about it once more. " * 10] * 70, Wait()]
        if "<cycle>" in request.text:
            pattern = f"none-{next(numbers) % 2}"
            return [Wait(go), "Let me look again.", Call("glob", {"pattern": pattern})]
        return [Wait(go), SAME_CALL]

    either.rules = {"": answer}
    cues = ("<stream>", "<cycle>", "<tool>")
    sessions = {cue: either.mid_answer("queued", prompt=cue) for cue in cues}
    go.set()
    for cue, session in sessions.items():
        assert either.finished(session, 2) == [cue, "<notice>", "queued"]
        assert decided(either, session) == [(True, "loop")]


def test_goal_rounds_of_the_same_words_and_no_action_are_interrupted(either):
    def answer(request):
        if AFTER_LOOP in request.text:
            return ["Another way."]
        # The fifth round stays open, so the guard finds it however slow the machine is.
        return [Wait()] if request.text.count("I will start now.") >= 4 else ["I will start now."]

    either.rules = {"": ["Ready."]}
    session = either.new_session("work")
    either.finished(session)
    either.rules = {"": answer}
    either.call("goals/create", agentId=session, request={"objective": "the objective"})
    assert decided(either, session) == [(True, "loop")]
    until(lambda: "<notice>" in either.heard(session), what="the notice")


@pytest.mark.needs("bwrap")
def test_the_same_remark_before_40_different_quiet_commands_is_untouched(either):
    session = play(either, [["Next file.", bash(f"touch made-{n}")] for n in range(40)])
    assert_untouched(either, session)
    assert len(list((either.root / "work").glob("made-*"))) == 40


def test_a_requested_matrix_of_zeros_is_untouched(either):
    # The calls keep the turn open after each matrix, so a wrong interruption has time to land.
    matrices = [zeros(40), zeros(80)]
    looks = [[Call("glob", {"pattern": f"none-{n}"})] for n in range(10)]
    session = play(either, [*([*m.splitlines(True), SAME_CALL] for m in matrices), *looks])
    assert_untouched(either, session)
    assert [said.text for said in either.log(session, events.Said)][:2] == matrices


@pytest.mark.needs("bwrap")
def test_parallel_equal_calls_and_polling_by_sleep_are_untouched(bridged):
    polls = [["Not yet.", bash("sleep 0.1; test -e ready")]] * 8
    session = play(bridged, [["Ten at once.", *[SAME_CALL] * 10], *polls])
    assert_untouched(bridged, session)
    assert len(bridged.log(session, events.ToolResult)) == 18


@pytest.mark.needs("bwrap")
def test_a_command_that_fails_in_the_same_way_each_time_is_interrupted(bridged):
    failing = ["Once more.", bash("cat no-such-file")]
    bridged.rules = {AFTER_LOOP: ["Another way."], "": failing}
    session = bridged.new_session("work")
    assert bridged.finished(session, 2) == ["work", "<notice>"]
    assert decided(bridged, session) == [(True, "loop")]
