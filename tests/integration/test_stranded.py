"""A broken plugin, from the rehearsal that stops the restart to the way back from a failed one."""

import json
import signal
import time

import pytest

from dsh_rebound.demo.model import Call

pytestmark = pytest.mark.needs("bwrap")

HEALTHY = "export function apply() { console.error('Error: ECONNREFUSED, fatal, but only a line') }"
DIES_LATE = (
    "export function apply() {\n  setTimeout(() => { throw new Error('a {{late}} bomb') }, 300)\n}"
)
EXITS = "export function apply() { console.error('giving up'); process.exit(7) }"


@pytest.fixture
def edited(world):
    """DSH has booted well with a plugin. An edit to that file shows only at the next boot."""
    world.configure(rehearsal={"rounds": 1})
    world.install_bridge()
    patch = world.home / "cordis.patch.yml"
    patch.write_text(patch.read_text() + world.plugin("mine", HEALTHY))
    world.begin(bridge=True)
    return world


def test_a_fatal_verdict_keeps_dsh_up_and_reaches_the_agent_until_it_is_fixed(edited):
    before = edited.ok("restart")
    assert not before["notes"]
    edited.plugin("mine", DIES_LATE)

    status = edited.status_when(
        lambda s: (s["rehearsal"]["verdict"] or {}).get("outcome") == "fatal"
    )
    assert "mine" in status["rehearsal"]["scope"] and status["rehearsal"]["watching"]
    message = edited.refused("rehearsal_failed", "restart")
    assert "a {{late}} bomb" in message and "mine.mjs:2" in message and "--skip-check" in message
    assert edited.ok("status")["boot_id"] == before["boot_id"]

    edited.configure(rehearsal={"rounds": 1}, approval={"required": False})
    edited.on("ASK", [Call("dsh_restart", {"continue_prompt": "later"})])
    edited.on("did not happen", [Call("dsh_restart_status")])
    session = edited.new_session("ASK")
    edited.finished(session, 2)
    assert "a {{late}} bomb" in edited.model.requests[0].text
    assert "a {{late}} bomb" in edited.model.requests[-1].news

    edited.plugin("mine", HEALTHY + "// fixed")
    edited.on("CHECK", [Call("dsh_plugin_check", {"plugin": "mine"})])
    edited.prompt(session, "CHECK")
    edited.finished(session, 3)
    assert '"outcome":"ok"' in edited.model.requests[-1].news
    edited.finished(edited.new_session("hello"))
    assert "bomb" not in edited.model.requests[-1].text


def test_a_failed_boot_names_the_plugin_and_safe_mode_brings_the_cut_session_back(edited):
    edited.configure(rehearsal={"watch": False})
    session = edited.mid_answer("queued")
    edited.plugin("mine", EXITS)

    failed = edited.cli("restart", "--now", "--skip-check")

    assert (failed["error"]["code"], failed["exit_code"]) == ("boot_failed", 7)
    assert "mine" in failed["error"]["message"]
    assert [step["phase"] for step in failed["steps"]].count("stop") == 1
    assert (
        edited.ok("logs")["lines"].count("giving up") == 1
    )  # the second attempt; the first was in place
    assert edited.ok("status")["state"] == "failed" and not edited.dshs()

    assert edited.ok("start", "--safe")["resumed"] == [session]
    assert edited.finished(session, 3) == ["SLOW", "<notice>", "queued"]
    assert edited.ok("status")["safe_mode"] == ["mine"]
    edited.ok("uninstall")
    assert (edited.home / "cordis.patch.yml").read_text() == edited.plugin("mine", EXITS)


def test_a_dsh_that_dies_just_after_a_restart_turns_it_into_a_failure(edited):
    edited.configure(rehearsal={"watch": False})
    edited.plugin(
        "mine",
        "export function apply() { process.on('SIGUSR2', () => { throw new Error('boom') }) }",
    )
    done = edited.ok("restart", "--skip-check")
    edited.dshs()[0].send_signal(signal.SIGUSR2)
    last = edited.status_when(lambda status: status["state"] == "failed")["last"]
    assert (last["id"], last["ok"], last["exit_code"]) == (done["id"], False, 1)


def test_rollback_shows_the_difference_and_can_be_undone(edited):
    edited.configure(rehearsal={"watch": False})
    patch = edited.home / "profiles/web/cordis.patch.yml"
    good = patch.read_text()
    edited.ok("restart")
    patch.write_text("- id: [unclosed\n")
    assert edited.cli("check")["findings"][0]["kind"] == "bad_yaml"
    edited.refused("boot_failed", "restart", "--skip-check")

    assert "-- id: [unclosed" in edited.ok("rollback", "--show")["diff"]
    assert patch.read_text() != good
    edited.ok("rollback")
    assert patch.read_text() == good
    edited.ok("start")
    edited.ok("rollback", "--undo")
    assert patch.read_text() == "- id: [unclosed\n"


def test_a_plugin_that_stopped_activating_is_a_warning(edited):
    edited.ok("restart")
    edited.plugin("mine", "export function apply() { throw new Error('no such luck') }")
    notes = json.dumps(edited.ok("restart")["notes"])
    assert "no such luck" in notes and "Active before, but not now" in notes


def test_a_lock_that_the_last_boot_left_behind_does_not_stop_the_next(bridged):
    bridged.configure(restart={"start_attempts": 1})
    lock, pid = bridged.home / ".credentials.yaml.lock", bridged.ok("status")["pid"]
    for left in (f"{pid}\n", ""):  # stopped while it held the lock, and as it took it
        lock.write_text(left)
        assert bridged.ok("restart")["pid"] == pid


def test_an_edit_made_before_there_was_a_keeper_is_rehearsed_unasked(world):
    world.start()
    world.patch(world.plugin("late", "export function apply() {}"))
    world.watched()
    time.sleep(20)  # first the boot has to last for 30 s

    status = world.status_when(lambda status: status["rehearsal"]["verdict"], seconds=120)

    assert status["rehearsal"]["verdict"]["outcome"] == "ok"
