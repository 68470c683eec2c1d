"""Queues, answers, goals and questions across a stop."""

import base64
import signal
import time

import psutil
import pytest

from dsh_rebound.base import paths
from dsh_rebound.demo.model import Call, Wait
from dsh_rebound.demo.sandbox import Sandbox, until
from dsh_rebound.dsh.api import events
from tests.support.world import CARRY_ON, HALF

PNG = (paths.shipped("extension") / "icons/32.png").read_bytes()
IMAGE = {"type": "image", "mediaType": "image/png", "data": base64.b64encode(PNG).decode()}


def stop_turn(world, session):
    world.call("session/cancel", request={"sessionId": session})
    until(lambda: "stopped" in world.endings(session))


def file_part(world, session):
    request = {"name": "notes.txt", "data": base64.b64encode(b"some notes").decode()}
    stored = world.call("fileUploads/upload", agentId=session, request=request)
    return {"type": "file", "receiptId": stored["receiptId"]}


def kinds(world, session):
    heard = [event.message for event in world.log(session, events.Heard)]
    return [[part["type"] for part in m.raw["content"]] for m in heard if m.from_person]


def test_after_a_stop_by_hand_the_queue_runs_once_and_in_order(either):
    for how in (signal.SIGTERM, signal.SIGKILL):
        session = either.mid_answer("one", "two")
        either.status_when(lambda status: status["running"])
        [dsh] = either.dshs()

        either.prompt(session, "a moment before")
        assert len(either.queue(session)) == 3  # as the page shows it; DSH saves it 200 ms later
        dsh.send_signal(how)
        either.wait_gone(dsh)
        either.start()

        assert either.finished(session, 4) == ["SLOW", "<notice>", "one", "two", "a moment before"]


def queue_and_remove(world, session, text):
    world.prompt(session, text)
    item = world.projections(session)["values"]["inbox"]["next-turn"][-1]["id"]
    request = {"sessionId": session, "itemId": item, "action": {"kind": "remove"}}
    world.call("session/updateQueue", request=request)


def with_attachments(world):
    """A half-written answer, and a queue out of which the user has taken one message."""
    session = world.mid_answer()
    world.prompt(session, "picture", IMAGE)
    queue_and_remove(world, session, "regret")
    world.prompt(session, "file", file_part(world, session))
    world.prompt(session, "last")
    return session


def test_the_bridge_puts_back_the_queue_keeps_the_answer_and_tells_what_the_tools_did(bridged):
    bridged.on("TOOLS", [Call("glob", {"pattern": "first-*"})])
    bridged.on("No files", ["Next.", Call("bash", {"command": "sleep 600", "description": "wait"})])
    tools = bridged.new_session("TOOLS")
    until(lambda: len(bridged.log(tools, events.ToolCall)) == 2)
    writing = with_attachments(bridged)

    assert set(bridged.ok("restart", "--now")["resumed"]) == {tools, writing}

    assert bridged.finished(writing, 5) == ["SLOW", "<notice>", "picture", "file", "last"]
    assert kinds(bridged, writing) == [["text"], ["text", "image"], ["text", "file"], ["text"]]
    assert bridged.log(writing, events.Said)[0].text == HALF
    bridged.finished(tools, 2)
    [notice] = bridged.notices(tools)
    assert notice["source"]["kind"] == "rebound"
    succeeded, unknown = notice["content"][0]["text"].split("must be checked first")
    assert "first-*" in succeeded.partition("must not be repeated")[2] and "sleep 600" in unknown


def test_without_the_bridge_the_notice_is_fixed_and_a_file_waits_for_one_click(plain):
    session = with_attachments(plain)

    assert plain.ok("restart", "--now")["held"] == [session]
    assert plain.finished(session, 3) == ["SLOW", "<notice>", "picture"]
    text = plain.notices(session)[0]["content"][0]["text"]
    assert CARRY_ON in text and HALF not in text
    assert kinds(plain, session)[1] == ["text", "image"]
    assert plain.ok("status")["held"][0]["messages"] == 2

    plain.ok("resume")
    assert plain.finished(session, 5) == ["SLOW", "<notice>", "picture", "file", "last"]
    assert not plain.ok("status")["held"]


def test_sessions_stopped_before_or_during_the_drain_stay_stopped_and_keep_their_queue(either):
    before, during = either.mid_answer("kept"), either.mid_answer("also kept")
    stop_turn(either, before)
    restart = either.meanwhile("restart")
    either.status_when(lambda status: status["job"] and status["job"]["waiting"])
    either.call("session/cancel", request={"sessionId": during})

    assert restart()["resumed"] == []
    assert either.ok("restart")["resumed"] == []

    assert either.heard(before) == either.heard(during) == ["SLOW"]
    if either.bridge:
        assert (either.queue(before), either.queue(during)) == (["kept"], ["also kept"])
    else:
        either.ok("resume", before)
        assert either.finished(before, 2) == ["SLOW", "kept"]
        assert [held["id"] for held in either.ok("status")["held"]] == [during]


def test_the_drain_waits_blocks_nothing_and_can_be_cancelled(bridged):
    session = bridged.mid_answer()
    boot = bridged.ok("status")["boot_id"]
    restart = bridged.meanwhile("restart")
    job = bridged.status_when(lambda status: status["job"] and status["job"]["waiting"])["job"]
    assert [waited["id"] for waited in job["waiting"]] == [session]
    assert 550 < job["deadline"] - time.time() <= 600
    assert bridged.finished(bridged.new_session("other work")) == ["other work"]

    bridged.ok("cancel")
    assert restart()["error"]["code"] == "cancelled"
    assert bridged.ok("status")["boot_id"] == boot

    restart = bridged.meanwhile("restart")
    bridged.status_when(lambda status: status["job"] and status["job"]["waiting"])
    bridged.release.set()
    assert restart()["resumed"] == []
    assert bridged.endings(session) == ["completed"]


def test_the_drain_ends_at_its_deadline_or_after_silence(bridged):
    for setting in ("drain_seconds", "silence_seconds"):
        bridged.configure(restart={setting: 1})
        session = bridged.mid_answer()
        assert bridged.ok("restart")["resumed"] == [session]
        bridged.finished(session, 2)


def test_a_question_holds_no_drain_is_never_answered_and_is_asked_again(either):
    ask = [Call("ask_user_question", {"questions": [{"id": "a", "question": "Which one?"}]})]
    either.on("ASK", ask)
    either.on("Ask it again", ask)
    session = either.new_session("ASK")
    until(lambda: either.log(session, events.ToolCall))

    assert either.ok("restart")["resumed"] == [session]

    until(lambda: len(either.log(session, events.ToolCall)) == 2)
    assert [result.outcome for result in either.log(session, events.ToolResult)] != ["succeeded"]
    assert len(either.log(session, events.ToolResult)) == 1


def test_only_goals_that_were_armed_go_on(either):
    either.on("the objective", ["Working.", Wait()])
    either.on(CARRY_ON, ["Done."])
    armed, paused = either.new_session(), either.new_session()
    for session in (armed, paused):
        made = either.call("goals/create", agentId=session, request={"objective": "the objective"})
    until(lambda: len(either.model.requests) == 2)
    either.call("goals/pause", agentId=paused, ref=made["ref"])

    assert either.ok("restart", "--now")["resumed"] == [armed]

    until(lambda: len(either.log(armed, events.TurnStart)) >= 3, what="the next round")
    assert either.call("goals/get", agentId=armed)["activation"] == "armed"
    assert either.call("goals/get", agentId=paused)["activation"] != "armed"


def test_after_a_reboot_the_bridge_starts_a_keeper_that_resumes(bridged):
    seen = bridged.mid_answer("queued")
    bridged.status_when(lambda status: status["running"])
    time.sleep(0.3)
    keeper = bridged.keeper()
    keeper.suspend()
    unseen = bridged.mid_answer("also queued")
    time.sleep(0.5)  # with no keeper, only what DSH has written to its disk is left
    bridged.kill(*bridged.dshs(), keeper)

    bridged.start()

    assert bridged.finished(seen, 3) == ["SLOW", "<notice>", "queued"]
    assert bridged.finished(unseen, 3) == ["SLOW", "<notice>", "also queued"]


def test_past_the_window_a_session_is_listed_with_its_queue_kept(bridged):
    bridged.configure(recovery={"policy": "manual"}, manual={"window_seconds": 1})
    session = bridged.mid_answer("queued")
    bridged.ok("stop", "--now")
    bridged.kill(bridged.keeper())
    time.sleep(1)
    bridged.start()

    [held] = bridged.status_when(lambda status: status["held"])["held"]
    assert (held["id"], held["reason"]) == (session, "window")
    assert (bridged.heard(session), bridged.queue(session)) == (["SLOW"], ["queued"])
    assert bridged.ok("resume")["resumed"] == [session]
    assert bridged.finished(session, 3) == ["SLOW", "<notice>", "queued"]


def test_a_storm_of_crashes_is_counted_across_keepers_and_holds_the_resume(bridged):
    def crash_and_start():
        bridged.kill(*bridged.dshs(), bridged.keeper())
        bridged.start()
        return bridged.watched()

    bridged.configure(restart={"storm_restarts": 2})
    bridged.on(CARRY_ON, ["Still going", Wait()])
    session = bridged.mid_answer("queued")
    for count in (2, 3):
        until(lambda: "queued" in bridged.stored())
        crash_and_start()
        until(lambda count=count: len(bridged.model.requests) == count)

    crash_and_start()

    assert bridged.status_when(lambda status: status["held"])["held"][0]["id"] == session
    assert bridged.ok("restart", "--now")["resumed"] == []
    assert bridged.ok("status")["held"][0]["reason"] == "storm"
    bridged.on(CARRY_ON, ["Finished."])
    assert bridged.ok("resume")["resumed"] == [session]
    heard = bridged.finished(session, 5)
    assert [text for text in heard if text != "<notice>"] == ["SLOW", "queued"]


def test_a_session_that_another_process_holds_is_reported_and_left_alone(bridged):
    session = bridged.mid_answer()
    bridged.ok("stop", "--now")
    with Sandbox() as other:
        other.dsh_env |= {"DSH_HOME": str(bridged.home), "DSH_REBOUND_REHEARSAL": "unseen"}
        other.start()
        other.call("goals/get", agentId=session)  # takes the session's lock

        assert bridged.ok("start")["held"] == [session]

        assert "Another DSH process holds" in bridged.ok("status")["held"][0]["detail"]
        other.prompt(session, "still mine")
        until(lambda: "still mine" in str(other.events(session)))


@pytest.mark.needs("prlimit")
def test_dsh_is_not_stopped_if_the_record_cannot_be_written(plain):
    session = plain.mid_answer("queued")
    pid = plain.ok("status")["pid"]
    plain.keeper().rlimit(psutil.RLIMIT_FSIZE, (0, -1))

    assert "Could not write" in plain.refused("disk", "restart", "--now")

    assert plain.ok("status")["pid"] == pid
    assert (plain.endings(session), plain.queue(session)) == ([], ["queued"])
