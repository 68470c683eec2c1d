"""DSH's variables outlast a stop, and no resume is spent on a DSH that lacks them."""

import json
import os
import subprocess

import pytest

from dsh_rebound.demo import user
from dsh_rebound.protocol import requests

KEY = "DEEPSEEK_API_KEY"
OF_A_DESKTOP = {"TERM": "xterm", "SSH_AUTH_SOCK": "/gone", "WINDOWID": "7", "GTK_MODULES": "gail"}


def stop_and_lose_the_keeper(world):
    """As a reboot does. Gives the conversation that was cut."""
    cut = world.mid_answer("queued")
    world.ok("stop", "--now")
    world.kill(world.keeper())
    return cut


def give_the_shell_the_key(world):
    world.env[KEY] = world.dsh_env[KEY]


@pytest.mark.parametrize(
    ("bridge", "commands"),
    [(True, ["restart"]), (False, ["stop", "start"])],
    ids=["restart", "start"],
)
def test_resumes_are_held_until_a_shell_gives_the_missing_key(world, bridge, commands):
    world.dsh_env |= OF_A_DESKTOP
    world.begin(bridge=bridge)
    cut = stop_and_lose_the_keeper(world)
    assert world.ok("status")["missing_variables"] == [KEY]

    started = world.text("start")

    assert started.returncode == 0 and KEY in started.stderr.splitlines()[0]
    environment = world.dshs()[0].environ()
    assert environment["DSH_TELEMETRY_DISABLED"] == "1" and KEY not in environment
    status = world.status_when(lambda status: status["held"])
    assert [(h["id"], h["reason"], h["detail"]) for h in status["held"]] == [
        (cut, "variables", KEY)
    ]
    world.kill(world.keeper())
    assert world.ok("status")["missing_variables"] == [KEY]
    assert world.endings(cut).count("error") == 0 and world.heard(cut) == ["SLOW"]

    give_the_shell_the_key(world)
    for command in commands:
        done = world.ok(command)

    assert done["resumed"] == [cut] and "variables" not in [note["code"] for note in done["notes"]]
    assert world.finished(cut, 3) == ["SLOW", "<notice>", "queued"]
    assert set(world.model.api_keys) == {world.env[KEY]} and world.env[KEY] not in world.stored()
    assert world.ok("status")["missing_variables"] == []


@pytest.mark.skipif(os.name == "nt", reason="Windows has no pseudo-terminals")
def test_a_terminal_is_asked_first_and_a_key_in_dshs_own_file_is_not_missing(plain):
    cut = stop_and_lose_the_keeper(plain)
    keyboard, terminal = os.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    os.write(keyboard, b"n\n")
    done = subprocess.run([*user.COMMAND, "start"], env=plain.env, timeout=90, **streams)
    shown = os.read(keyboard, 4096).decode()
    for end in (keyboard, terminal):
        os.close(end)
    assert done.returncode == 1 and KEY in shown and not plain.dshs()

    (plain.home / ".env").write_text(f"{KEY}={plain.dsh_env[KEY]}\n")
    started = plain.text("start", "--json")
    assert not started.stderr and json.loads(started.stdout)["resumed"] == [cut]
    assert plain.finished(cut, 3) == ["SLOW", "<notice>", "queued"]


def test_an_upgrade_leaves_the_keeper_until_the_stopped_dsh_has_its_variables_back(plain):
    cut = plain.mid_answer()
    plain.ok("stop", "--now")
    keeper = plain.keeper()

    assert "variables" in plain.ask(requests.Retire())["message"]
    assert plain.ok("status")["missing_variables"] == []
    plain.ok("start")

    plain.wait_gone(keeper)
    assert plain.finished(cut, 2) == ["SLOW", "<notice>"]
    assert set(plain.model.api_keys) == {plain.dsh_env[KEY]}


def test_uninstalling_ends_a_keeper_that_holds_variables(plain):
    plain.ok("stop")
    keeper = plain.keeper()
    plain.ok("uninstall")
    plain.wait_gone(keeper)
