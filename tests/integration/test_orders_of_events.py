"""Stalls, edits, moves and kills at awkward moments, on real DSH."""

import os
import signal
import time

import psutil
import pytest

from dsh_rebound.demo.model import Call
from dsh_rebound.demo.sandbox import free_port, until
from dsh_rebound.dsh.api import events
from tests.support.managers import Supervisord
from tests.support.managers.steps import manager, under  # noqa: F401 (a fixture)

FATAL = "export function apply() { setTimeout(() => { throw new Error('boom') }, 50) }"


def waiting(world, *command):
    done = world.meanwhile(*command)
    world.status_when(lambda status: status["job"] and status["job"]["waiting"])
    return done


def stopped_with_a_queue(world):
    session = world.mid_answer("queued")
    world.call("session/cancel", request={"sessionId": session})
    until(lambda: "stopped" in world.endings(session))
    return session


@under(Supervisord)
def test_a_dsh_that_thaws_is_not_taken_for_a_new_boot(manager):  # noqa: F811
    world = manager.world
    manager.launch()
    world.log_in(manager.output)
    old = manager.the_dsh()
    manager.suspend()

    done = world.ok("restart", "--now")

    assert done["mechanism"] == "supervisord" and done["pid"] == manager.the_dsh().pid != old.pid
    assert not old.is_running()


@pytest.mark.needs("bwrap")
def test_a_plugin_that_breaks_during_the_drain_keeps_dsh_up(world):
    world.begin(bridge=True, command=world.with_plugin("mine", "export function apply() {}"))
    session, before = world.mid_answer(), world.ok("status")
    restart = waiting(world, "restart")

    world.plugin("mine", FATAL)
    world.release.set()

    error = restart()["error"]
    assert error["code"] == "rehearsal_failed" and "boom" in error["message"]
    after = world.ok("status")
    assert (after["state"], after["boot_id"]) == ("running", before["boot_id"])
    assert world.endings(session) == ["completed"]


@pytest.mark.parametrize("profile", [["web"], ["mine", "--from-default-profile", "web"]], ids=str)
def test_a_queue_is_put_back_when_the_home_comes_up_on_another_port(bridged, profile):
    session = stopped_with_a_queue(bridged)
    bridged.ok("stop")

    bridged.port = free_port()
    bridged.start([bridged.command[0], *profile, *bridged.command[2:]])

    until(lambda: bridged.queue(session) == ["queued"])
    assert bridged.heard(session) == ["SLOW"]
    assert [instance["url"] for instance in bridged.ok("status")["instances"]] == [bridged.url]


def test_another_home_on_the_same_port_leaves_the_first_ones_queue_alone(bridged):
    session = stopped_with_a_queue(bridged)
    bridged.ok("stop")
    other = bridged.start(env=bridged.dsh_env | {"DSH_HOME": str(bridged.root / "other")})
    status = bridged.status_when(lambda status: status["login"], bridged.login_url)
    assert (status["home"], status["pid"]) == (str(bridged.root / "other"), other.pid)
    bridged.ok("stop")

    bridged.start()

    until(lambda: bridged.queue(session) == ["queued"])


@pytest.mark.parametrize("profile", [["web"], ["mine", "--from-default-profile", "web"]], ids=str)
def test_two_starts_at_once_for_one_home_start_one_dsh(plain, profile):
    urls = [plain.url]
    plain.ok("stop")
    plain.port = free_port()
    plain.start([plain.command[0], *profile, *plain.command[2:]])
    urls.append(plain.watched()["url"])
    plain.ok("stop")

    answers = [start() for start in [plain.meanwhile("start", "--url", url) for url in urls]]

    [dsh] = plain.dshs()
    assert {answer["pid"] for answer in answers if answer["ok"]} == {dsh.pid}
    assert all(answer["ok"] or answer["error"]["code"] == "busy" for answer in answers)
    logs = "".join(log.read_text() for log in plain.state.glob("instances/*/dsh.log"))
    assert logs.count("dsh-rebound started DSH") == 1


def test_two_dshs_that_a_person_runs_on_one_home_are_restarted_apart(bridged):
    first = bridged.ok("status")
    bridged.port = free_port()
    bridged.start()
    second = bridged.watched()

    assert bridged.ok("restart", "--url", bridged.url)["boot_id"] != second["boot_id"]
    assert bridged.ok("status", "--url", first["url"])["boot_id"] == first["boot_id"]


def test_a_stop_that_was_waiting_when_all_was_killed_spares_the_next_dsh(bridged):
    session = bridged.mid_answer("queued")
    waiting(bridged, "stop")
    bridged.kill(*bridged.processes())

    dsh = bridged.start()

    last = bridged.status_when(lambda status: status["last"])["last"]
    assert (last["action"], last["error"]["code"]) == ("stop", "cancelled")
    until(lambda: bridged.heard(session) == ["SLOW", "<notice>", "queued"])
    assert dsh.poll() is None and not bridged.ok("status")["job"]


def test_ctrl_c_while_a_restart_waits_leaves_dsh_stopped(bridged):
    bridged.mid_answer()
    restart = waiting(bridged, "restart")

    bridged.dshs()[0].send_signal(signal.SIGINT)

    assert restart()["error"]["code"] == "not_running"
    assert bridged.ok("status")["state"] == "stopped" and not bridged.dshs()


@pytest.mark.needs("bwrap")
def test_a_stall_in_the_drain_cuts_no_tool_call(bridged):
    command = "until [ -e go ]; do sleep 0.1; done"
    bridged.on("TOOL", [Call("bash", {"command": command, "description": "wait"})])
    session, [dsh] = bridged.new_session("TOOL"), bridged.dshs()
    until(lambda: bridged.log(session, events.ToolCall))
    restart = waiting(bridged, "restart")

    dsh.suspend()
    time.sleep(17)
    status = bridged.status_when(lambda status: status["state"] == "unresponsive")
    assert status["job"]["waiting"] and dsh.status() == psutil.STATUS_STOPPED
    dsh.resume()
    bridged.status_when(lambda status: status["state"] == "running")
    (bridged.work / "go").touch()

    done = restart()
    assert (done["mechanism"], done["pid"], done["resumed"]) == ("in-place", dsh.pid, [])
    assert [result.outcome for result in bridged.log(session, events.ToolResult)] == ["succeeded"]


def test_a_launcher_that_waits_when_the_keeper_is_killed_is_not_doubled(world):
    deaf = "export function apply() { setTimeout(() => { process.removeAllListeners('SIGTERM'); process.on('SIGTERM', () => {}) }, 100) }"
    world.begin(bridge=False, command=world.with_plugin("deaf", deaf))
    old, restart = world.ok("status")["pid"], world.meanwhile("restart", "--skip-check")
    until(lambda: world.running("mechanisms.launcher"))

    world.kill(world.keeper())

    assert restart()["pid"] != old and len(world.dshs()) == 1
    assert (world.folder / "dsh.log").read_text().count("dsh-rebound started DSH") == 1


@pytest.mark.parametrize("bridge", [True, False])
def test_a_folder_and_a_variable_that_are_not_utf8_restart(world, bridge):
    folder, name = world.root / os.fsdecode(b"caf\xe9"), os.fsdecode(b"NAME_\xff")
    folder.mkdir()
    world.dsh_env[name] = "value"
    world.begin(bridge=bridge, cwd=folder)
    session = world.mid_answer("queued")

    assert world.ok("restart", "--now")["resumed"] == [session]

    assert world.finished(session, 3) == ["SLOW", "<notice>", "queued"]
    world.ok("stop")
    world.kill(world.keeper())
    assert psutil.Process(world.ok("start")["pid"]).cwd() == str(folder)
    assert world.text("status").returncode == 0


def test_the_log_tells_each_transition_and_the_choice_of_mechanism(bridged):
    bridged.mid_answer("private words")
    bridged.ok("restart", "--now")

    log = (bridged.state / "keeper.log").read_text()

    for phase in ("rehearse", "record", "stop", "start", "resume"):
        assert f"at {phase}]" in log
    assert "The mechanism is in-place. The bridge answers" in log and "private" not in log


def test_a_damaged_record_of_safe_mode_is_one_instances_problem(bridged):
    first, record = bridged.url, bridged.home / "rebound/safe-mode-web.json"
    bridged.port = free_port()
    bridged.start(env=bridged.dsh_env | {"DSH_HOME": str(bridged.root / "other")})
    bridged.ok("status", "--url", bridged.login_url)
    record.write_text('{"version": 1, "cut off')

    problems = {each["url"]: each["problem"] for each in bridged.ok("status")["instances"]}

    assert problems[bridged.url] is None and str(record) in problems[first]["message"]
    bridged.cli("rollback", "--leave-safe-mode", "--url", first)
    assert bridged.ok("status", "--url", first)["problem"] is None
