"""Turns that die without a restart."""

import threading
import time

import pytest

from dsh_rebound.demo.model import Call, End, Refuse, Wait
from dsh_rebound.demo.sandbox import until
from dsh_rebound.dsh.api import events
from dsh_rebound.protocol import requests
from dsh_rebound.recovery.words import WORDS

AFTER_ERROR, AFTER_LIMIT, AFTER_LOOP = (
    "A temporary error",
    "reached the output limit",
    "repeating yourself",
)
QUICK = {"wait_seconds": 0, "cooldown_seconds": 0, "continuations": 2}
ONE_QUICK_RETRY = """
- id: llm-deepseek
  config:
    streamIdleTimeoutMs: 3000
    retryPolicy: {mode: normal, maxRetries: 1, backoff: {initialDelayMs: 1, maxDelayMs: 1}}
"""
SAME_CALL = Call("glob", {"pattern": "nothing-*"})


@pytest.fixture
def quick(world):
    world.configure(recovery={"policy": "manual"}, manual=QUICK)
    overlay = world.root / "retry.yml"
    overlay.write_text(ONE_QUICK_RETRY)
    world.quick_command = [*world.command[:2], "--patch", str(overlay), *world.command[2:]]
    return world


def begin(world, bridge=True):
    world.begin(bridge=bridge, command=world.quick_command)


def decisions(world, session):
    found = world.ask(requests.History(url=world.url))["decisions"]
    return [(d["continued"], d["reason"]) for d in reversed(found) if d["session"] == session]


def decided(world, session, count=1):
    until(lambda: len(decisions(world, session)) >= count or time.sleep(0.1), what="a decision")
    return decisions(world, session)


@pytest.mark.parametrize("bridge", [True, False])
def test_each_class_of_ending_gets_the_right_decision(quick, bridge):
    transient = {
        "dropped": ["Half", End(None)],
        "silent": ["Half", Wait()],
        **{f"status {n}": [Refuse(n, kind="error")] for n in (408, 429, 500, 529)},
    }
    permanent = {
        "auth": [Refuse(401)],
        "usage": [Refuse(403, "usage limit reached")],
        "billing": [Refuse(402, "Insufficient Balance")],
        "quota": [Refuse(429, "You exceeded your current quota", "insufficient_quota")],
        "model": [Refuse(404, "model not found")],
        "context": [Refuse(400, "This model's maximum context length is 5 tokens")],
        "other": [Refuse(422, kind="error")],
    }
    cases = {f"<{name}>": steps for name, steps in (transient | permanent).items()}
    cases["<limit>"] = ["A long answer", End("max_tokens")]
    quick.rules = {AFTER_ERROR: ["Recovered."], AFTER_LIMIT: ["The rest."]} | cases
    begin(quick, bridge)
    sessions = {cue.strip("<>"): quick.new_session(cue) for cue in cases}

    for name in (*transient, "limit"):
        assert quick.finished(sessions[name], 2) == [f"<{name}>", "<notice>"]
        assert decided(quick, sessions[name]) == [
            (True, "output_limit" if name == "limit" else "transient")
        ]
    for name in permanent:
        assert decided(quick, sessions[name]) == [(False, "permanent")], name
    assert quick.ok("restart", "--skip-check")["resumed"] == []
    assert all(quick.heard(sessions[name]) == [f"<{name}>"] for name in permanent)


def test_a_users_stop_a_policy_block_and_a_missing_adapter_are_never_continued(world):
    world.configure(recovery={"policy": "manual", "transient_patterns": ["adapter"]}, manual=QUICK)
    policy = """
        export function apply(ctx) {
          const said = (agent, words) => JSON.stringify(agent.session.snapshotEvents()).includes(words)
          ctx.on('agent/pre-step', ({ agent }, next) => (said(agent, 'BLOCK ME') ? { kind: 'reject' } : next()))
          ctx.on('agent/request', async ({ agent }, next) => ({ ...(await next()), ...(said(agent, 'NO MODEL') && { provider: 'gone' }) }))
        }
    """
    world.begin(bridge=True, command=world.with_plugin("policy", policy))
    stopped, blocked, orphan = (
        world.mid_answer(),
        world.new_session("BLOCK ME"),
        world.new_session("NO MODEL"),
    )
    world.call("session/cancel", request={"sessionId": stopped})
    assert decided(world, stopped) == [(False, "user_stop")]
    assert decided(world, blocked) == [(False, "policy_block")]
    assert decided(world, orphan) == [(False, "permanent")]
    assert world.ok("restart", "--skip-check")["resumed"] == []
    assert [world.endings(s) for s in (stopped, blocked, orphan)] == [
        ["stopped"],
        ["blocked"],
        ["error"],
    ]


def test_the_cap_holds_across_restarts_and_only_the_users_own_words_reset_it(quick):
    quick.rules = {"": ["More", End("max_tokens")]}
    begin(quick, bridge=False)
    session = quick.new_session("write")
    assert decided(quick, session, 3) == [(True, "output_limit")] * 2 + [(False, "cap")]

    quick.kill(quick.keeper())
    quick.ok("restart", "--skip-check", "--url", quick.login_url)
    assert quick.ok("resume")["resumed"] == [session]
    assert decided(quick, session, 5)[3:] == [(True, "asked"), (False, "cap")]

    quick.prompt(session, quick.notices(session)[0]["content"][0]["text"])
    assert decided(quick, session, 8)[5:] == [(True, "output_limit")] * 2 + [(False, "cap")]


def test_a_continuation_carries_the_tool_guard_in_the_users_language_and_keeps_the_queue(quick):
    go = threading.Event()
    quick.configure(language="zh-CN", recovery={"policy": "manual"}, manual=QUICK)
    chinese = WORDS["zh-CN"]
    quick.rules = {
        chinese.openings["error"]: ["好。"],
        "No files": [Wait(go), Refuse(500)],
        "WORK": [SAME_CALL],
    }
    begin(quick)
    session = quick.new_session("WORK")
    until(lambda: len(quick.model.requests) == 2)
    quick.prompt(session, "queued")
    go.set()
    assert quick.finished(session, 3) == ["WORK", "<notice>", "queued"]
    assert f"{chinese.succeeded}\n- glob" in quick.notices(session)[0]["content"][0]["text"]


def test_a_pause_holds_one_session_or_all_until_it_ends(quick):
    quick.rules = {AFTER_LIMIT: ["The rest."], "LIMIT": ["More", End("max_tokens")]}
    begin(quick)
    paused, free = quick.new_session(), quick.new_session()
    quick.status_when(lambda status: status["login"])
    quick.ok("pause", paused)
    quick.refused("not_found", "pause", "no-such-session")
    for session in (paused, free):
        quick.prompt(session, "LIMIT")
    assert decided(quick, paused) == [(False, "paused")]
    quick.finished(free, 2)

    quick.ok("pause", "--minutes", "60")
    quick.kill(quick.keeper())
    assert len(quick.watched()["pauses"]) == 2
    quick.prompt(free, "LIMIT")
    assert decided(quick, free, 2)[1] == (False, "paused")
    assert set(quick.ok("resume")["resumed"]) == {paused, free}
    assert quick.ok("status")["pauses"] == []


def test_resuming_what_is_held_leaves_the_pause_of_all_until_the_command_ends_it(quick):
    quick.rules = {AFTER_LIMIT: ["The rest."], "LIMIT": ["More", End("max_tokens")]}
    begin(quick)
    quick.ok("pause")
    first, second = quick.new_session("LIMIT"), quick.new_session("LIMIT")
    quick.status_when(lambda status: len(status["held"]) == 2)

    assert "stays paused" in quick.text("resume", first).stdout
    assert quick.finished(first, 2) == ["LIMIT", "<notice>"] and quick.heard(second) == ["LIMIT"]
    quick.ask(requests.Resume(url=quick.url))  # as a card or a notification does
    assert quick.finished(second, 2) == ["LIMIT", "<notice>"]
    assert "stays paused" in quick.text("pause", first, "--off").stdout

    quick.prompt(first, "LIMIT")
    assert decided(quick, first, 3)[2] == (False, "paused")
    assert quick.text("resume").stdout == "Resumed 1. The pause has ended.\n"


def test_a_loop_under_a_pause_is_one_row_and_is_interrupted_when_the_pause_ends(quick):
    def goes_round(times):
        enough = len(quick.model.requests) + times
        until(lambda: len(quick.model.requests) > enough, 90)

    quick.rules = {AFTER_LOOP: ["Another way."], "": [SAME_CALL]}
    begin(quick)
    quick.ok("pause")
    session = quick.new_session("loop")
    decided(quick, session)
    goes_round(12)
    until(lambda: '"paused"' in quick.stored())
    quick.kill(quick.keeper())
    quick.watched()
    goes_round(12)
    quick.ok("pause", "--off")

    assert quick.finished(session, 2) == ["loop", "<notice>"]
    decided(quick, session, 2)
    rows = quick.text("history").stdout.splitlines()
    assert len(rows) == 2
    assert "loop not interrupted (paused)" in rows[0] and "loop interrupted (loop)" in rows[1]


def test_the_providers_retry_time_is_shown_and_obeyed_across_a_restart_and_a_new_keeper(quick):
    waits = {"<soon>": 3, "<later>": 3600, "<never mind>": 3600, "<tomorrow>": 86_400}
    quick.rules = {AFTER_ERROR: ["Recovered."]} | {
        cue: [Refuse(429, kind="error", retry_after=seconds)] for cue, seconds in waits.items()
    }
    begin(quick)
    soon, later, dismissed, tomorrow = map(quick.new_session, waits)

    assert quick.finished(soon, 2) == ["<soon>", "<notice>"]
    refused, continued = (r.at for r in quick.model.requests if "<soon>" in r.text)
    assert continued >= refused + waits["<soon>"]
    before = quick.status_when(lambda status: len(status["scheduled"]) == 2 and status["held"])
    assert [(held["id"], held["reason"]) for held in before["held"]] == [(tomorrow, "long_wait")]
    due = next(each["at"] for each in before["scheduled"] if each["id"] == later)
    assert due == pytest.approx(quick.log(later, events.TurnEnd)[0].at + 3600, abs=0.01)

    quick.kill(quick.keeper())
    assert quick.ok("restart", "--skip-check")["resumed"] == []
    after = {each["id"]: each["at"] for each in quick.ok("status")["scheduled"]}
    assert after.keys() == {later, dismissed} and after[later] == due
    assert time.strftime("%H:%M:%S", time.localtime(due)) in quick.text("status").stdout

    quick.ok("resume", dismissed, "--dismiss")
    quick.ok("resume", later)
    assert quick.finished(later, 2) == ["<later>", "<notice>"]
    assert quick.ok("status")["scheduled"] == []
    assert [len(quick.heard(session)) for session in (dismissed, tomorrow)] == [1, 1]


@pytest.mark.needs("bwrap")
def test_a_loop_stops_at_the_cap_and_polling_a_running_job_is_no_loop(quick):
    def answer(request):
        if "<stubborn>" in request.text:
            return [SAME_CALL]
        if "<poll>" in request.news:
            return [
                Call(
                    "bash", {"command": "sleep 600", "description": "x", "run_in_background": True}
                )
            ]
        return (
            ["Still running.", Call("job_list")]
            if len(request.body["messages"]) < 24
            else ["Enough."]
        )

    quick.rules = {"": answer}
    begin(quick)
    stubborn, polling = quick.new_session("<stubborn>"), quick.new_session("<poll>")
    assert decided(quick, stubborn, 3) == [(True, "loop")] * 2 + [(False, "cap")]
    assert quick.finished(polling) == ["<poll>"] and len(quick.log(polling, events.ToolCall)) > 8
    assert len(quick.endings(stubborn)) == len(quick.log(stubborn, events.TurnStart)) == 3


def test_the_user_wins_by_pressing_stop_while_the_loop_guard_acts(world):
    """The plugin makes the guard's cancellation slow, and says when it has begun."""
    slow = """
        import { writeFileSync } from 'node:fs'
        export function apply(ctx) {
          ctx.on('agent/pre-step', async ({ step, signal }, next) => {
            if (step < 5) return next()
            if (!signal.aborted) await new Promise((go) => signal.addEventListener('abort', go))
            writeFileSync(process.env.DSH_HOME + '/acting', '')
            await new Promise((go) => setTimeout(go, 3000))
            return next()
          })
        }
    """
    world.rules = {"": [SAME_CALL]}
    world.begin(bridge=True, command=world.with_plugin("slow", slow))
    session = world.new_session("loop")
    until((world.home / "acting").exists)
    world.call("session/cancel", request={"sessionId": session})
    assert decided(world, session) == [(False, "user_stop")]
    assert world.heard(session) == ["loop"]
