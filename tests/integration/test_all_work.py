"""What the user reads and the agent hears when a restart cuts an answer or other work."""

import signal
import threading
import time
import uuid
from contextlib import suppress

import httpx
import pytest

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.demo.model import Call, Wait
from dsh_rebound.demo.sandbox import until
from dsh_rebound.dsh.api import events
from tests.support.world import CARRY_ON, HALF, RESUMED

DELEGATE = Call("subagent", {"description": "count the files", "prompt": "SLOW child"})
IN_BACKGROUND = Call(
    "bash", {"command": "sleep 600", "description": "x", "run_in_background": True}
)
NEVER_SUMMARISES = """
import { existsSync } from 'node:fs'
export function apply() {
  const { fetch } = globalThis
  globalThis.fetch = async (url, options) => {
    while (`${options?.body}`.includes('compacted-summary') && !existsSync(process.env.DSH_HOME + '/go')) {
      options.signal?.throwIfAborted()
      await new Promise((go) => setTimeout(go, 50))
    }
    return fetch(url, options)
  }
}
"""


def chat(world, session):
    return [said.text for said in world.log(session, events.Said) if said.text]


def notice(world, session):
    return until(lambda: world.notices(session))[-1]["content"][0]["text"]


def command(world, session, line):
    return world.call("commands/execute", agentId=session, line=line, submittedAttachments=[])


def at_work(world, kind):
    return world.status_when(lambda status: kind in [work["kind"] for work in status["work"]])


def test_the_answer_so_far_stays_and_the_model_goes_on_under_it(either):
    session = either.mid_answer("queued")
    either.status_when(lambda status: status["running"])

    assert either.ok("restart", "--now")["resumed"] == [session]

    assert either.finished(session, 2) == ["SLOW", "<notice>", "queued"]
    assert chat(either, session)[:2] == [HALF, RESUMED]
    assert "Go on from its last word" in notice(either, session)
    reasons = [decision["reason"] for decision in either.ok("history")["decisions"]]
    assert reasons == ["interrupted"]


def test_after_a_crash_the_model_is_asked_for_the_whole_answer_again(either):
    session = either.mid_answer()
    either.status_when(lambda status: status["running"])
    time.sleep(0.5)  # DSH saves the prompt a moment late
    either.kill(*either.dshs())

    either.ok("start")

    assert "write it again in full" in notice(either, session)
    assert (HALF in notice(either, session)) == either.bridge


def test_turns_that_were_ended_for_a_restart_that_fails_carry_on(either):
    either.configure(restart={"command": ["sh", "-c", "exit 3"]})
    session, boot = either.mid_answer("queued"), either.ok("status")["boot_id"]

    either.refused("manager_failed", "restart", "--now")

    assert either.finished(session, 2) == ["SLOW", "<notice>", "queued"]
    assert "did not happen" in notice(either, session) and chat(either, session)[0] == HALF
    assert either.ok("status")["boot_id"] == boot


def test_a_stop_that_the_user_presses_while_we_end_the_turn_wins(world):
    slow = """
        import { writeFileSync } from 'node:fs'
        export function apply(ctx) {
          ctx.on('agent/pre-step', async ({ step, signal }, next) => {
            if (step < 2) return next()
            writeFileSync(process.env.DSH_HOME + '/waiting', '')
            await new Promise((go) => signal.addEventListener('abort', go))
            ctx.get('sessionController').cancel({ sessionId: ctx.get('agents').list()[0].id })
            return next()
          })
        }
    """
    world.on("WORK", [Call("glob", {"pattern": "nothing-*"})])
    world.begin(bridge=True, command=world.with_plugin("stops", slow))
    session = world.new_session("WORK")
    until((world.home / "waiting").exists)

    assert world.ok("restart", "--now", "--skip-check")["resumed"] == []
    assert world.heard(session) == ["WORK"]


def test_the_drain_waits_for_a_subagent_and_for_the_turn_that_takes_its_result(either):
    either.on("DELEGATE", [DELEGATE])
    either.on("Background subagent", ["I have its result."])
    root = either.new_session("DELEGATE")
    either.finished(root)
    either.kill(either.keeper())  # the next one must find the subagent at work
    either.watched()
    restart = either.meanwhile("restart")

    job = either.status_when(lambda status: status["job"] and status["job"]["waiting"])["job"]
    assert [each["id"] for each in job["waiting"]] == [root]
    assert [(work["kind"], work["label"]) for work in job["ending"]] == [
        ("subagent", "count the files")
    ]
    either.release.set()

    done = restart()
    assert (done["resumed"], done["ended"]) == ([], [])
    assert chat(either, root)[-1] == "I have its result."


@pytest.mark.parametrize("in_mid_turn", [False, True])
def test_a_root_whose_subagent_is_cut_is_told_and_woken(bridged, in_mid_turn):
    bridged.on("DELEGATE", [Call("glob", {"pattern": "nothing-*"}), DELEGATE])
    bridged.on("started subagent", ["Waiting.", *[Wait()] * in_mid_turn])
    root = bridged.new_session("DELEGATE")
    until(lambda: len(bridged.model.requests) == 3)
    in_mid_turn or bridged.finished(root)
    at_work(bridged, "subagent")

    done = bridged.ok("restart", "--now")

    assert (done["resumed"], done["ended"][0]["label"]) == ([root], "count the files")
    before, ended = notice(bridged, root).split("The restart ended this work")
    assert "count the files" in ended and "subagent" not in before
    assert ("must not be repeated:\n- glob" in before) == in_mid_turn


@pytest.mark.needs("bwrap")
def test_a_background_job_is_named_before_and_after_and_its_agent_is_woken(either):
    either.on("SERVE", [IN_BACKGROUND])
    session = either.new_session("SERVE")
    either.finished(session)
    [job] = at_work(either, "job")["work"]
    assert "sleep 600" in either.text("status").stdout

    done = either.text("restart")

    assert done.stderr.index("sleep 600") < done.stderr.index("verify")
    assert "Ended the background job: sleep 600" in done.stdout
    assert either.ok("history")["entries"][0]["ended"] == [job]
    assert job["id"] in notice(either, session)
    assert ("sleep 600" in notice(either, session)) == either.bridge  # never as the user's words
    either.finished(session, 2)
    assert either.ok("restart")["resumed"] == []


@pytest.mark.needs("bwrap")
def test_a_job_from_long_ago_is_known_and_a_stopped_conversation_reads_of_it_later(bridged):
    bridged.on("SERVE", [IN_BACKGROUND])
    session = bridged.new_session("SERVE")
    for turn in range(2, 14):
        bridged.finished(session, turn - 1)
        bridged.prompt(session, "chat" if turn < 13 else "SLOW")
    until(lambda: "SLOW" in bridged.heard(session))
    bridged.call("session/cancel", request={"sessionId": session})
    bridged.kill(bridged.keeper())
    at_work(bridged, "job")
    assert "sleep 600" in str(command(bridged, session, "/restart"))

    last = bridged.status_when(lambda status: status["last"])["last"]

    assert (last["ok"], last["resumed"]) == (True, []) and not bridged.notices(session)
    bridged.prompt(session, "go on")
    bridged.finished(session, 14)
    assert "sleep 600" in notice(bridged, session)


def test_a_terminal_is_named_and_wakes_nobody(bridged):
    session = bridged.new_session("hello")
    bridged.finished(session)
    bridged.call(
        "terminal/create", agentId=session, request={"id": uuid.uuid4().hex, "cols": 80, "rows": 24}
    )

    done = bridged.ok("restart")

    assert ([work["kind"] for work in done["ended"]], done["resumed"]) == (["terminal"], [])
    bridged.prompt(session, "again")
    bridged.finished(session, 2)
    assert "terminal" in notice(bridged, session)


@pytest.mark.parametrize("now", [False, True])
def test_a_compaction_is_waited_for_and_a_message_sent_meanwhile_runs(world, now):
    world.begin(bridge=True, command=world.with_plugin("slow", NEVER_SUMMARISES))
    session = world.new_session()
    for turn in (1, 2, 3):
        world.prompt(session, "words " * 3000)
        world.finished(session, turn)

    def compact():
        with suppress(httpx.HTTPError, ReboundError):  # DSH hangs up
            command(world, session, "/compact")

    threading.Thread(target=compact, daemon=True).start()
    at_work(world, "compaction")
    world.prompt(session, "meanwhile")
    restart = world.meanwhile("restart", "--skip-check", *["--now"] * now)
    if not now:
        world.status_when(lambda status: status["job"] and status["job"]["waiting"])
        (world.home / "go").touch()

    assert [work["kind"] for work in restart()["ended"]] == ["compaction"] * now
    assert world.finished(session, 4).count("meanwhile") == 1
    assert [each.running for each in world.log(session, events.Compaction)] == [True, False][
        : 2 - now
    ]


@pytest.mark.parametrize("deleted", [True, False])
def test_the_only_queued_message_that_vanished_unwatched_is_held(plain, deleted):
    session = plain.mid_answer("in doubt")
    until(lambda: "in doubt" in plain.stored())
    plain.kill(plain.keeper())
    if deleted:
        item = plain.projections(session)["values"]["inbox"]["next-turn"][0]["id"]
        request = {"sessionId": session, "itemId": item, "action": {"kind": "remove"}}
        plain.call("session/updateQueue", request=request)
    [dsh] = plain.dshs()
    dsh.send_signal(signal.SIGINT)
    plain.wait_gone(dsh)

    plain.start()

    [held] = plain.status_when(lambda status: status["held"], plain.login_url)["held"]
    assert (held["reason"], held["detail"]) == ("maybe_deleted", "in doubt")
    assert plain.finished(session, 2) == ["SLOW", "<notice>"]
    plain.ok("resume", *["--dismiss"] * deleted)
    plain.ok("restart")
    assert plain.finished(session, 3 - deleted)[2:] == ["in doubt"] * (not deleted)


def test_a_persons_restarts_are_no_storm(either):
    either.configure(restart={"storm_restarts": 1})
    either.on(CARRY_ON, ["Still going", Wait()])
    session = either.mid_answer()
    for count in range(2, 5):
        assert either.ok("restart", "--now")["resumed"] == [session]
        until(lambda count=count: len(either.model.requests) == count)
    either.ok("stop", "--now")
    assert either.ok("start")["resumed"] == [session]
