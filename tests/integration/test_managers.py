"""Real DSH under each real process manager."""

# ruff: noqa: F811 (the fixture `manager` is imported)

import time

from dsh_rebound.demo.sandbox import until
from tests.support.managers import (
    S6,
    Docker,
    Forever,
    Pm2,
    Runit,
    Supervisord,
    Systemd,
    Tmux,
)
from tests.support.managers.steps import (
    manager,  # noqa: F401 (a fixture)
    restart_and_resume,
    under,
)


@under(Systemd, Docker, Pm2, Supervisord, Runit, S6, Tmux)
def test_the_whole_life_of_a_managed_dsh_without_the_bridge_and_with_it(manager):
    world = manager.world
    world.configure(restart={"start_attempts": 1, "storm_restarts": 100})
    status = manager.begin()
    assert status["mechanism"] == manager.name and manager.name in status["evidence"]

    restart_and_resume(manager, manager.name)
    if manager.name == "tmux":
        assert not manager.tmux("show-options", "-p")
    logged = until(lambda: [x for x in world.ok("logs")["lines"] if "dsh web: http" in x])
    assert logged[-1].endswith("?token=[redacted]")

    with manager.broken():
        assert "DSH" in world.refused("boot_failed", "restart", "--skip-check")
        until(lambda: "This plugin is broken." in world.ok("logs")["lines"])
    world.ok("start")
    world.status_when(lambda status: status["state"] == "running" and status["login"])

    world.install_bridge()
    world.watched()
    restart_and_resume(manager, "systemd" if manager.name == "systemd" else "in-place")

    assert world.ok("stop")["mechanism"] == manager.name
    time.sleep(1.2)  # runit and s6 are the slowest to start it again, after a second
    assert not world.dshs() and not manager.pid()
    assert world.ok("start")["mechanism"] == manager.name
    manager.the_dsh()
    assert world.dsh_env["DEEPSEEK_API_KEY"] not in world.stored()


@under(Forever)
def test_forever_restarts_dsh_and_once_it_has_forgotten_it_start_says_so(manager):
    world = manager.world
    assert manager.begin()["mechanism"] == "forever"
    restart_and_resume(manager, "forever")
    assert any("dsh web: http" in line for line in world.ok("logs")["lines"])

    assert world.ok("stop")["mechanism"] == "forever"
    assert not world.dshs() and not manager.pid()
    started = world.ok("start")

    assert started["mechanism"] == "relaunch" and len(world.dshs()) == 1
    assert any("outside forever" in note["message"] for note in started["notes"])
