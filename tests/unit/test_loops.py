import json
from itertools import accumulate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dsh_rebound.dsh.api.events import Heard, Message, Said, ToolCall, ToolResult, TurnStart
from dsh_rebound.dsh.api.session import KEPT_CHARACTERS, Session
from dsh_rebound.recovery.loops import Loops, repeats_itself
from tests.support.transcripts import (
    FAILING,
    GOAL,
    HEALTHY,
    LOOPS,
    MISSING,
    PERSON,
    STATUS,
    Hear,
    bash,
    say,
)

MISSED = {
    "a timestamp in each failure",
    "a new description of one command",
    "不断加深的无效路径",
    "counted attempts",
    "a slow build that always fails",
    "开发服务器运行时反复读取",
    "numbered doubts",
    "换着说法的空转目标",
}


def verdicts(transcript, repeats):
    """Everything that the guard concludes, with the index of the entry that led to it."""
    loops = Loops()
    for index, entry in enumerate(transcript):
        if isinstance(entry, Hear):
            message = Message("next-turn", {"id": "m", "source": {"kind": entry.source}})
            events = [TurnStart(0, 0, index)] * entry.new_turn + [Heard(0, 0, message)]
        else:
            yield from ((index, "stream") for text in streamed(entry) if repeats_itself(text))
            events = [Said(0, 0, entry.text)]
            for tool in entry.tools:
                events += [
                    ToolCall(0, 0, "c", tool.name, json.dumps(tool.arguments)),
                    ToolResult(0, tool.seconds, "c", "succeeded", tool.result),
                ]
        job_running = getattr(entry, "job_running", False)
        for event in events:
            if loop := loops.feed(event, repeats, job_running=job_running):
                yield index, loop


def streamed(entry):
    session = Session("s")
    for text, thinking in ((entry.thinking, True), (entry.text, False)):
        for start in range(0, len(text), 1000):
            session.write(text[start : start + 1000], thinking=thinking)
            yield session.answer or session.thinking


def first(transcript, repeats=4):
    return next(verdicts(transcript, repeats), None)


def test_no_healthy_transcript_is_interrupted():
    assert [name for name, transcript in HEALTHY.items() if first(transcript)] == []
    assert len(HEALTHY) == 44


def test_the_loops_that_are_caught_are_those_that_the_docs_count():
    assert {name for name, transcript in LOOPS.items() if not first(transcript)} == MISSED
    assert (len(LOOPS) - len(MISSED), len(LOOPS)) == (19, 27)


@pytest.mark.parametrize("repeats", [3, 4, 100])
@pytest.mark.parametrize("length", [1, 2, 10])
def test_a_cycle_is_a_loop_when_its_last_call_has_come_often_enough(repeats, length):
    cycle = [say("Again.", bash(f"cat {n}")) for n in range(length)]
    assert first(cycle * 120, repeats) == (repeats * length - 1, "tool")


def test_a_batch_is_a_loop_only_after_its_last_call():
    batches = [say("", STATUS, MISSING)] * 3
    assert first([*batches, say("", STATUS, FAILING)]) is None
    assert first([*batches, say("", STATUS, MISSING)]) == (3, "tool")


def test_the_same_words_are_a_loop_only_once_no_call_has_followed_them():
    rounds = [GOAL, say("On it.")] * 3
    assert first([*rounds, GOAL, say("On it.", STATUS)]) is None
    assert first([*rounds, GOAL, say("On it."), GOAL]) == (8, "message")


@pytest.mark.parametrize("message", [PERSON, Hear("user", new_turn=False)])
def test_a_message_from_a_person_starts_the_count_again(message):
    assert first([*[say("", MISSING)] * 3, message] * 5) is None


@given(st.lists(st.lists(st.sampled_from([STATUS, MISSING, FAILING]), max_size=5), max_size=40))
def test_messages_that_each_begin_with_a_new_call_are_never_a_loop(batches):
    work = [say("Next.", bash(f"touch {n}"), *batch) for n, batch in enumerate(batches)]
    assert first(work) is None


@given(st.text(max_size=300), st.text(min_size=1, max_size=400), st.integers(0, 400))
def test_any_passage_is_a_loop_only_beyond_20000_characters(start, passage, cut):
    endless = passage * (22_000 // len(passage) + 1)
    assert not repeats_itself(start + "\ud800" + endless[:20_000])
    assert repeats_itself(start + endless[: 21_000 + cut])


def test_a_long_passage_must_come_eight_times_in_what_the_mirror_keeps():
    passage = "".join(f"{n:04} " for n in range(KEPT_CHARACTERS // 8 // 5))
    assert [repeats_itself(text) for text in accumulate([passage] * 8)] == [False] * 7 + [True]
