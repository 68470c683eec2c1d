"""From the released version to this one, while DSH runs."""

import pytest

from dsh_rebound.demo.model import End
from dsh_rebound.demo.sandbox import free_port, until
from tests.support.installation import RELEASED, Installation

pytestmark = pytest.mark.needs("uv", "git", "tar")


@pytest.fixture
def installed(world):
    made = Installation(world)
    made.install(RELEASED)
    world.env["LANGCHAIN_API_KEY"] = "stored-by-mistake"
    made.ok("install", "--browser-dir", world.root / "chromium", "--dsh-home", world.home)
    del world.env["LANGCHAIN_API_KEY"]
    return made


def status_when(installed, test):
    return until(lambda: test(status := installed.ok("status")) and status)


def test_settings_history_held_conversations_safe_mode_and_the_good_config_survive(
    world, installed
):
    installed.ok("config", "recovery.policy", "long-task")
    installed.ok("config", "rehearsal.watch", "false")
    patch = world.home / "cordis.patch.yml"
    patch.write_text(
        good := patch.read_text() + world.plugin("mine", "export const apply = () => {}")
    )

    # The home has run on another port, and a stopped conversation had a queue there.
    world.start()
    queued = world.mid_answer("queued")
    status_when(installed, lambda status: status["running"])
    world.call("session/cancel", request={"sessionId": queued})
    status_when(installed, lambda status: status["decision"])
    first_stop = installed.ok("stop")
    world.port = free_port()
    world.start()
    status_when(installed, lambda status: status["login"])
    installed.ok("restart", "--skip-check")
    installed.ok("start", "--safe", "--url", world.url)
    world.on("LIMIT", ["More", End("max_tokens")])
    installed.ok("pause")
    held = world.new_session("LIMIT")
    before = status_when(installed, lambda status: status["held"])
    history, settings = installed.ok("history"), installed.ok("config")["values"]
    old_keeper = world.keeper()
    assert before["safe_mode"] == ["mine"] and len(list(world.state.glob("instances/*"))) == 2

    installed.install()

    after = status_when(installed, lambda status: status["login"])
    world.wait_gone(old_keeper)
    for field in ("state", "pid", "boot_id", "mechanism", "held", "pauses", "safe_mode"):
        assert after[field] == before[field], field
    assert installed.ok("config")["values"].items() >= settings.items()
    *entries, oldest = installed.ok("history")["entries"]
    assert entries == [entry | {"ended": []} for entry in history["entries"]]
    assert after["last"] == entries[0] and oldest["id"] == first_stop["id"]
    assert installed.ok("history")["decisions"][0].items() >= history["decisions"][0].items()
    until(lambda: world.queue(queued) == ["queued"])
    assert installed.ok("status")["held"] == before["held"]
    until(lambda: "stored-by-mistake" not in (world.home / "rebound/keeper.json").read_text())

    assert installed.ok("resume")["resumed"] == [held]
    assert world.finished(held, 2) == ["LIMIT", "<notice>"]
    installed.ok("rollback", "--leave-safe-mode")
    assert patch.read_text() == good
    patch.write_text(good + "- id: edited\n")
    assert "-- id: edited" in installed.ok("rollback")["diff"]
    assert "mine.mjs" in patch.read_text() and "edited" not in patch.read_text()
    for _ in ("through the old bridge", "through the new one"):
        cut = world.mid_answer("next")
        done = installed.ok("restart", "--now")
        assert (done["mechanism"], done["pid"], done["resumed"]) == (
            "in-place",
            before["pid"],
            [cut],
        )
        assert world.finished(cut, 3) == ["SLOW", "<notice>", "next"]


def test_the_old_bridge_starts_the_new_keeper_with_no_command_run(world, installed):
    world.start()
    cut = world.mid_answer("queued")
    status_when(installed, lambda status: status["running"])
    world.kill(*world.dshs())
    until(lambda: "queued" in world.stored())
    world.kill(world.keeper())

    installed.install()
    world.start()

    assert world.finished(cut, 3) == ["SLOW", "<notice>", "queued"]
