"""Restarts through the bridge, and of a DSH that does not answer."""

import json
import os
import pty
import shlex
import signal
import subprocess
import threading
import time

import psutil
import pytest

from dsh_rebound.demo.model import Call
from dsh_rebound.demo.sandbox import free_port, until
from dsh_rebound.dsh.api import events
from dsh_rebound.protocol import requests
from tests.support.world import CARRY_ON

BUSY_ON_SIGNAL = "export function apply() { process.on('SIGUSR2', () => { for (;;); }) }"


class Terminal:
    """A pseudo-terminal with an interactive shell, into which DSH is typed."""

    def __init__(self, world):
        self.master, slave = pty.openpty()
        self.name, self.shown = os.ttyname(slave), ""
        shell = ["setsid", "--ctty", "bash", "--norc", "-i"]
        world.spawn(shell, stdin=slave, stdout=slave, stderr=slave, start_new_session=False)
        os.close(slave)
        threading.Thread(target=self._read, daemon=True).start()
        self.type(shlex.join(world.command) + "\n")
        world.log_in(lambda: self.shown)

    def _read(self):
        with os.fdopen(self.master, "rb", buffering=0) as screen:
            try:
                while chunk := screen.read(4096):
                    self.shown += chunk.decode(errors="replace")
            except OSError:
                pass  # the shell has gone

    def type(self, text):
        os.write(self.master, text.encode())


def resumes(world, mechanism):
    session = world.mid_answer("queued")
    done = world.ok("restart", "--now")
    assert (done["mechanism"], done["resumed"]) == (mechanism, [session])
    assert world.finished(session, 3) == ["SLOW", "<notice>", "queued"]
    return done


@pytest.mark.needs("setsid", "bash")
@pytest.mark.parametrize("bridge", [True, False])
def test_in_a_terminal(world, bridge):
    if bridge:
        world.install_bridge()
    terminal = Terminal(world)
    pid = world.watched()["pid"]

    done = resumes(world, "in-place" if bridge else "relaunch")

    [dsh] = world.dshs()
    if bridge:
        assert (dsh.pid, dsh.terminal()) == (pid, terminal.name)
        assert terminal.shown.count("dsh web: http") == 2
        terminal.type("\x03")
        world.wait_gone(dsh)
        assert world.status_when(lambda status: status["state"] != "running")["state"] == "stopped"
    else:
        assert dsh.terminal() is None and "dsh.log" in done["notes"][0]["message"]


@pytest.mark.needs("npm")
@pytest.mark.parametrize("bridge", [True, False])
def test_under_npm_exec_and_a_shell(world, bridge):
    world.dsh_env |= {"npm_config_update_notifier": "false", "npm_config_offline": "true"}
    options = shlex.quote(world.dsh_env.pop("NODE_OPTIONS"))  # npm's Node may be too old for it
    script = f"NODE_OPTIONS={options} {shlex.join(world.command)}; exit $?"
    npm = world.begin(bridge=bridge, command=["npm", "exec", "-c", script])
    assert world.dshs()[0].parent().name() == "sh"

    resumes(world, "in-place" if bridge else "relaunch")

    assert len(world.dshs()) == 1
    until(lambda: (npm.poll() is None) == bridge)


def test_ten_restarts_in_tool_calls_pile_nothing_up_and_leave_every_session_whole(world):
    world.configure(restart={"storm_restarts": 100})
    wait = [Call("bash", {"command": "sleep 600", "description": "wait"})]
    world.on("TOOL", wait)
    world.on(CARRY_ON, wait)
    dsh = psutil.Process(world.begin(bridge=True).pid)
    session = world.new_session("TOOL")
    launch, sizes = (dsh.cmdline(), dsh.environ() | world.quick_boot), []

    for round_ in range(1, 11):
        until(lambda n=round_: len(world.log(session, events.ToolCall)) == n)
        done = world.ask(requests.Restart(url=world.url, now=True))
        assert (done["pid"], done["resumed"]) == (dsh.pid, [session])
        sizes.append((dsh.num_fds(), world.keeper().num_fds(), len(world.processes())))

    assert (dsh.cmdline(), dsh.environ()) == launch
    for series in zip(*sizes, strict=True):
        assert min(series[-5:]) <= max(series[:5])
    world.ok("stop", "--now")
    world.ok("uninstall")
    world.start()
    log = world.events(session)
    assert [event["seq"] for event in log] == list(range(len(log)))
    world.prompt(session, "still there?")
    assert world.finished(session)[-1] == "still there?"


def test_a_key_changed_in_dot_env_is_used_after_the_restart(world):
    del world.dsh_env["DEEPSEEK_API_KEY"]
    (world.home / ".env").write_text("DEEPSEEK_API_KEY=the-old-key\n")
    world.begin(bridge=True)
    session = world.mid_answer()
    (world.home / ".env").write_text("DEEPSEEK_API_KEY=the-new-key\n")
    assert world.ok("restart", "--now", "--skip-check")["mechanism"] == "in-place"
    world.finished(session, 2)
    assert world.model.api_keys == ["the-old-key", "the-new-key"]


def test_without_execve_there_is_one_wrapper_however_many_restarts(world):
    hide = world.root / "hide.cjs"
    hide.write_text("process.execve = undefined")
    world.dsh_env["NODE_OPTIONS"] += f" --require {hide}"
    first = world.begin(bridge=True)

    resumes(world, "wrapper")
    done = world.ok("restart")

    assert psutil.Process(done["pid"]).ppid() == first.pid
    assert len(world.dshs()) == 2  # the wrapper has DSH's command line, and nothing else of it
    os.killpg(first.pid, signal.SIGINT)
    until(lambda: not world.dshs())


def test_install_adds_the_bridge_to_a_running_dsh_and_uninstall_restores_the_users_file(world):
    original = b"\xef\xbb\xbf# mine\r\n- id: nothing\r\n  disabled: !!js 'true'  # kept\r\n"
    patch = world.home / "cordis.patch.yml"
    patch.write_bytes(original)
    dsh = world.start()
    before = world.ok("status")

    world.ok("install", "--browser-dir", str(world.root / "chromium"))

    status = world.ok("status")
    assert (status["mechanism"], status["login"]) == ("in-place", True)
    assert (status["boot_id"], status["pid"]) == (before["boot_id"], dsh.pid)
    assert patch.read_bytes().startswith(original)
    assert (world.home / f"rebound/run/{world.port}.json").stat().st_mode & 0o077 == 0
    world.ok("uninstall")
    assert patch.read_bytes() == original and not (world.home / "rebound").exists()
    until(lambda: world.http.get(f"{world.url}api/rebound/boot").status_code == 404)
    assert not world.running("dsh_rebound.keeper")


def test_the_bridge_needs_a_login_and_no_python_and_is_inert_without_a_web_server(world):
    world.install_bridge()
    world.kill(world.keeper())
    wake = world.home / "rebound/keeper.json"
    wake.write_text(json.dumps({"version": 1, "command": ["/deleted/python"], "env": {}}))
    dsh = world.start()
    time.sleep(1.5)  # it tries to start the keeper
    assert world.http.get(f"{world.url}api/rebound/boot").json()["pid"] == dsh.pid
    world.http.cookies.clear()
    assert world.http.post(f"{world.url}api/rebound/restart", json={}).status_code == 401
    dsh.terminate()
    dsh.wait()

    command = [world.command[0], "headless", "Say something."]
    headless = subprocess.run(
        command, env=world.dsh_env, cwd=world.work, capture_output=True, text=True
    )
    assert (headless.returncode, "Done." in headless.stdout) == (0, True)
    assert "rebound" not in headless.stderr.replace(world.root.name, "").replace("dsh_rebound", "")


@pytest.mark.parametrize("freeze", [signal.SIGSTOP, signal.SIGUSR2])
def test_a_frozen_dsh_is_left_alone_until_a_restart_is_asked_for(world, freeze):
    world.configure(restart={"stop_grace_seconds": 1, "boot_timeout_seconds": 60})
    frozen = world.begin(bridge=True, command=world.with_plugin("busy", BUSY_ON_SIGNAL))
    session = world.mid_answer("queued")
    world.status_when(lambda status: status["running"])
    frozen.send_signal(freeze)

    status = world.status_when(lambda status: status["state"] == "unresponsive")
    assert status["mechanism"] == "relaunch" and frozen.poll() is None

    assert world.ok("restart", "--skip-check")["resumed"] == [session]
    assert world.finished(session, 3) == ["SLOW", "<notice>", "queued"]
    assert frozen.poll() is not None and len(world.dshs()) == 1


def test_a_boot_of_80_seconds_is_awaited_and_90_seconds_of_silence_kill_nothing(world):
    """Two long waits side by side, on two instances that are kept apart."""
    silent_port, world.port = world.port, free_port()
    slow = """
        import { existsSync } from 'node:fs'
        export const apply = () => existsSync(process.env.DSH_HOME + '/slow') ? new Promise((go) => setTimeout(go, 80_000)) : undefined
    """
    other = [*world.command[:-1], str(silent_port)]
    silent = world.spawn(other, env=world.dsh_env | {"DSH_HOME": str(world.root / "other")})
    until(lambda: "dsh web: http" in world.output.read_text())
    world.status_when(lambda status: status["state"] == "running", f"127.0.0.1:{silent_port}")
    silent.send_signal(signal.SIGSTOP)
    began = time.monotonic()
    world.begin(bridge=True, command=world.with_plugin("slow", slow))
    session = world.mid_answer()
    (world.home / "slow").touch()
    assert str(silent_port) in world.refused("ambiguous", "restart")

    done = world.ok("restart", "--now", "--skip-check", "--url", world.url)

    assert done["resumed"] == [session] and done["seconds"] > 80
    time.sleep(max(0, began + 90 - time.monotonic()))
    assert psutil.Process(silent.pid).status() == psutil.STATUS_STOPPED


def test_start_shows_the_dsh_that_runs_on_the_same_home_instead_of_starting_another(bridged):
    old_url = bridged.url
    bridged.ok("stop")
    bridged.port = free_port()
    running = bridged.start()

    answer = bridged.ok("start", "--url", old_url)

    assert answer["pid"] == running.pid and bridged.url in answer["notes"][0]["message"]
    assert len(bridged.dshs()) == 1


def test_settings_pin_a_mechanism_or_name_a_command(bridged):
    bridged.ok("config", "restart.mechanism", "docker")
    assert "only in-place or relaunch fits" in bridged.refused("no_mechanism", "restart")
    bridged.ok("config", "restart.mechanism", "relaunch")
    pid = bridged.ok("restart")["pid"]

    bridged.configure(restart={"command": ["sh", "-c", "echo no such luck; exit 3"]})
    assert "no such luck" in bridged.refused("manager_failed", "restart")
    script = bridged.root / "my restart.sh"
    variables = shlex.join(f"{name}={value}" for name, value in bridged.dsh_env.items())
    script.write_text(
        f"kill {pid}; while kill -0 {pid}; do sleep 0.05; done\nenv {variables} {shlex.join(bridged.command)} &"
    )
    bridged.configure(restart={"command": ["sh", str(script)]})
    assert resumes(bridged, "command")["pid"] != pid
