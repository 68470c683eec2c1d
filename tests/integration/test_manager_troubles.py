"""Managers that refuse, DSHs that freeze, and services that only look like owners."""

# ruff: noqa: F811 (the fixture `manager` is imported)

import os
import shlex

from dsh_rebound.demo.sandbox import until
from dsh_rebound.dsh.process.listeners import launch_of
from tests.support.managers import Compose, Pm2, Runit, Systemd
from tests.support.managers.steps import manager, restart_and_resume, under  # noqa: F401

ENDLESS = {"storm_restarts": 100, "stop_grace_seconds": 2}


@under(Systemd)
def test_a_unit_that_never_restarts_by_itself_comes_back_past_its_start_limit(manager):
    world, limit = manager.world, "StartLimitIntervalSec=1h\nStartLimitBurst=2"
    pids = {manager.begin(unit=limit, service="Restart=no")["pid"]}
    for policy in ("no", "on-failure", "on-failure"):
        manager.define(unit=limit, service=f"Restart={policy}")
        pids.add(world.ok("restart", "--skip-check")["pid"])
        assert manager.show("ActiveState") == "active" and manager.the_dsh().pid in pids
    assert len(pids) == 4

    manager.define(service="Restart=no")
    world.ok("status")
    world.kill(manager.the_dsh())
    world.status_when(lambda status: status["state"] in ("stopped", "failed"))
    assert world.ok("start")["pid"] == manager.pid()


@under(Systemd)
def test_a_dsh_typed_into_a_shell_inside_a_service_leaves_that_service_alone(manager):
    typed = manager.folder / "typed"
    typed.write_text(f"{shlex.join(manager.command)}\nsleep 600\n")
    manager.begin(command=["bash", "--norc", "-i"], service=f"StandardInput=file:{typed}")
    before = manager.restarts()

    assert manager.world.ok("restart", "--skip-check")["mechanism"] == "relaunch"

    assert manager.restarts() == before and len(manager.world.dshs()) == 1


@under(Systemd)
def test_where_systemd_refuses_dsh_stays_up_and_with_the_bridge_restarts_in_place(manager):
    world = manager.world
    pid = manager.begin(unit="RefuseManualStop=yes")["pid"]
    assert "Operation refused" in world.refused("manager_failed", "restart", "--skip-check")
    world.install_bridge()
    world.watched()

    done = world.ok("restart", "--skip-check")

    assert (done["mechanism"], done["pid"], manager.pid()) == ("in-place", pid, pid)
    assert any("Operation refused" in note["message"] for note in done["notes"])


@under(Runit)
def test_a_suspended_dsh_below_a_wrapper_that_passes_no_signal_on_is_replaced(manager):
    manager.world.configure(restart=ENDLESS)
    manager.begin(wrapped=True)
    restart_and_resume(manager, "runit", manager.suspend)


@under(Compose)
def test_a_dsh_in_a_busy_loop_behind_a_published_port_is_replaced(manager):
    manager.world.configure(restart=ENDLESS)
    manager.begin()
    restart_and_resume(manager, "docker", manager.spin)
    manager.world.install_bridge()
    manager.world.watched()
    assert manager.world.ok("restart")["mechanism"] == "in-place"


@under(Runit)
def test_a_command_that_fails_hangs_or_is_missing_says_so_and_dsh_stays_up(manager):
    world, sv = manager.world, manager.folder / "bin/sv"
    sv.parent.mkdir()
    sv.write_text('#!/bin/sh\nPATH=${PATH#*:} exec sv "$@"\n')
    sv.chmod(0o755)
    world.env["PATH"] = f"{sv.parent}{os.pathsep}{world.env['PATH']}"
    world.configure(restart={"stop_grace_seconds": 1})
    before = manager.begin()

    for source, said in (
        ("read -r password </dev/tty || { echo a password is required; exit 1; }", "is required"),
        ("sleep 600", "did not finish in 11 s"),
        (None, "could not run"),
    ):
        sv.write_text(f"#!/bin/sh\n{source}\n") if source else sv.unlink()
        assert said in world.refused("manager_failed", "restart", "--skip-check")
        assert world.ok("status")["boot_id"] == before["boot_id"]
    assert not world.running("600")


@under(Pm2)
def test_no_pm2_daemon_is_started_for_a_dsh_whose_daemon_has_gone(manager):
    world = manager.world
    manager.begin()
    daemon = manager.the_dsh().parent()
    manager.run("pm2", "kill")
    world.wait_gone(daemon)
    world.status_when(lambda status: status["state"] in ("stopped", "failed"))

    assert "has gone" in world.refused("manager_failed", "start")

    until(lambda: not any("PM2" in p.name() for p in world.processes()))


@under(Systemd)
def test_a_transient_unit_survives_a_restart_and_start_after_its_stop_says_that_it_is_gone(manager):
    world = manager.world
    manager.begin(transient=True)
    assert world.ok("restart", "--skip-check")["pid"] == manager.pid()
    world.ok("stop")
    until(lambda: manager.show("LoadState") == "not-found")

    notes = world.ok("start")["notes"]

    assert any("outside systemd" in note["message"] for note in notes) and len(world.dshs()) == 1


@under(Pm2)
def test_the_npm_package_is_recognised_under_the_title_that_pm2_gives_it(manager):
    package = manager.folder / "package"
    package.mkdir()
    (package / "package.json").write_text('{"name": "@deepseek-ai/dsh"}')
    (package / "bin.js").write_text("console.log('titled'); setInterval(() => {}, 1000)")
    manager.launch(script=str(package / "bin.js"), args=["web"])
    until(lambda: "titled" in manager.output())

    [found] = manager.world.dshs()

    assert found.pid == manager.pid() and "web" not in found.cmdline()
    assert launch_of(found).command.program[1:] == (str(package / "bin.js"),)
