"""Setting up, checking and upgrading."""

import json
from pathlib import Path

import pytest

from dsh_rebound.demo.sandbox import until
from tests.support.installation import Installation

HOST = "dev.dsh_rebound.host.json"


def only_these_commands(world, **scripts):
    folder = world.root / "bin"
    folder.mkdir()
    for name, text in scripts.items():
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)
    world.env["PATH"] = str(folder)


def test_install_registers_each_browser_found_is_repeatable_and_is_undone(world):
    only_these_commands(world, firefox="#!/bin/sh", vivaldi="#!/bin/sh")
    (world.user / ".config/microsoft-edge").mkdir(parents=True)
    (world.user / ".config/microsoft-edge/Local State").touch()
    assert "dsh-rebound install" in world.refused("install_failed", "doctor")

    first = world.ok("install")

    assert world.ok("install") == first and first["browsers"] == ["Edge", "Vivaldi", "Firefox"]
    manifests = {
        str(p.parent.relative_to(world.user)): json.loads(p.read_text())
        for p in world.user.rglob(HOST)
    }
    assert set(manifests) == {
        ".config/microsoft-edge/NativeMessagingHosts",
        ".config/vivaldi/NativeMessagingHosts",
        ".mozilla/native-messaging-hosts",
    }
    assert all(Path(manifest["path"]).is_absolute() for manifest in manifests.values())
    assert not (world.user / ".mozilla/firefox").exists()
    assert first["bridge_homes"] == [str(world.user / ".dsh")]
    assert first["extension_dir"] in world.text("install").stdout
    world.ok("doctor")

    world.ok("uninstall")
    assert not list(world.user.rglob(HOST)) and not Path(first["extension_dir"]).exists()
    assert not list((world.user / ".dsh").iterdir())


@pytest.mark.parametrize("kind", ["Snap", "Flatpak"])
def test_with_only_a_confined_browser_install_and_doctor_claim_no_success(world, kind):
    if kind == "Snap":
        only_these_commands(world, firefox='#!/bin/sh\nexec /snap/bin/firefox "$@"')
    else:
        only_these_commands(world)
        (world.user / ".var/app/org.chromium.Chromium").mkdir(parents=True)
    for command in ("install", "doctor"):
        message = world.refused("install_failed", command)
        assert kind in message and "maker's own package" in message


@pytest.mark.parametrize("older", [{"release": "0.0.1"}, {"installed_at": 1}], ids=str)
def test_a_newer_package_replaces_the_keeper_the_extension_and_the_bridge(world, older):
    world.install_bridge()
    old, data = world.keeper(), world.user / ".local/share/dsh-rebound"
    copies = [data / "extension/content/main.js", world.home / "rebound/bridge/index.js"]
    current = [copy.read_text() for copy in copies]
    for copy in copies:
        copy.write_text("// outdated")
    old.suspend()  # or it would put its address right again
    for file in (data / "installed.json", world.state / "keeper.json"):
        file.write_text(json.dumps(json.loads(file.read_text()) | older))
    command = world.meanwhile("config")
    until(lambda: any(p.net_connections("unix") for p in world.running("dsh_rebound") if p != old))
    old.resume()

    assert command()["ok"] and world.keeper() != old

    world.wait_gone(old)
    until(lambda: [copy.read_text() for copy in copies] == current)


@pytest.mark.needs("uv")
def test_the_built_wheel_does_the_whole_job_outside_the_checkout(world):
    installation, root = Installation(world), world.root
    installation.install()
    run, python = installation.ok, installation.python

    installed = run("install", "--browser-dir", root / "chromium", "--dsh-home", world.home)
    assert installed["host"] == str(root / "venv/bin/dsh-rebound-host")
    world.start()
    session = world.mid_answer("queued")
    assert run("restart", "--now")["resumed"] == [session]
    assert world.keeper().cmdline()[0] == str(python)
    assert world.finished(session, 3) == ["SLOW", "<notice>", "queued"]


def test_with_no_screen_the_demo_restarts_dsh_itself_and_prints_the_resumed_answer(world):
    done = world.text("demo")
    assert done.returncode == 0, done.stderr
    for words in ("verify", "The resumed answer: Carrying on", "the queued message ran"):
        assert words in done.stdout
