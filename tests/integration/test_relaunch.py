"""A DSH started by hand, with no bridge."""

import socket

import psutil

from dsh_rebound.demo.sandbox import until
from tests.support.world import RESUMED

SLOW_TO_LEAVE = """
import { appendFileSync } from 'node:fs'
const note = (what) => appendFileSync(process.env.DSH_HOME + '/order', what + '\\n')
export function apply(ctx) {
  note('boot')
  ctx.effect(() => () => new Promise((done) => setTimeout(() => done(note('last write')), 3000)))
}
"""


def test_cut_turns_resume_once_with_their_queue_and_idle_ones_are_left_alone(plain):
    idle = plain.new_session("hello")
    plain.finished(idle)
    cut = plain.mid_answer("first", "second")
    before = plain.ok("status")

    done = plain.ok("restart", "--now")

    assert (done["mechanism"], done["resumed"]) == ("relaunch", [cut])
    assert done["boot_id"] != before["boot_id"] and done["pid"] != before["pid"]
    assert plain.finished(cut, 4) == ["SLOW", "<notice>", "first", "second"]
    assert RESUMED in str(plain.events(cut))
    assert plain.heard(idle) == ["hello"]
    assert [dsh.pid for dsh in plain.dshs()] == [done["pid"]]
    assert plain.ok("history")["entries"][0]["boot_id"] == done["boot_id"]


def test_the_new_dsh_has_the_same_command_folder_and_environment_and_no_secret_is_stored(world):
    world.dsh_env |= {
        "HTTPS_PROXY": "http://127.0.0.1:9",
        "NO_PROXY": "127.0.0.1",
        "ODD": "中 a\nb",
    }
    old = psutil.Process(world.begin(bridge=False).pid)
    before = (old.cmdline(), old.cwd(), old.environ())

    done = world.ok("restart")

    new = psutil.Process(done["pid"])
    assert (new.cmdline(), new.cwd()) == before[:2]
    assert new.environ() == before[2] | world.quick_boot
    world.configure(restart={"quick_boot": False})
    assert psutil.Process(world.ok("restart")["pid"]).environ() == before[2]
    assert "output now goes to" in done["notes"][0]["message"]
    logged = until(lambda: [x for x in world.ok("logs")["lines"] if "dsh web: http" in x])
    assert logged[0].endswith("?token=[redacted]")
    for secret in (world.dsh_env["DEEPSEEK_API_KEY"], world.token, *world.http.cookies.values()):
        assert secret not in world.stored()


def test_three_restarts_show_their_phases_open_no_tab_keep_the_port_and_wipe_no_profile(world):
    command = [world.command[0], "mine", "--from-default-profile", "web", "--port", "0"]
    world.dsh_env["SSH_TTY"] = "so that the first boot opens no tab either"
    world.spawn(command)
    world.port = int(until(lambda: world.output.read_text().partition("127.0.0.1:")[2][:5]))
    world.log_in(world.output.read_text)
    world.patch("# mine\n[]\n", "mine")

    for _ in range(2):
        world.ok("restart", "--skip-check")
    done = world.text("restart")

    phases = [line.split()[-1] for line in done.stderr.splitlines()]
    assert phases == ["rehearse", "drain", "record", "stop", "start", "verify", "resume"]
    assert done.returncode == 0 and done.stdout.startswith("Restarted by relaunch in ")
    words = world.dshs()[0].cmdline()
    assert words[1:] == ["mine", "--port", str(world.port), "--no-open"]
    assert (world.home / "profiles/mine/cordis.patch.yml").read_text() == "# mine\n[]\n"
    assert len(world.running("mechanisms.launcher")) == 1


def test_the_new_dsh_starts_only_after_the_old_one_has_stopped_writing(world):
    world.begin(bridge=False, command=world.with_plugin("slow", SLOW_TO_LEAVE))
    world.ok("restart", "--skip-check")
    assert (world.home / "order").read_text().splitlines() == ["boot", "last write", "boot"]


def test_a_second_request_gets_busy_and_follows_the_first(plain):
    plain.mid_answer()
    first = plain.meanwhile("restart")
    plain.status_when(lambda status: status["job"] and status["job"]["waiting"])

    second = plain.cli("restart", "--now")

    assert second["error"]["code"] == "busy"
    assert second["followed"]["boot_id"] == first()["boot_id"]
    assert len(plain.ok("history")["entries"]) == 1


def test_a_port_taken_in_the_gap_is_reported_and_the_turn_resumes_once_it_is_free(world):
    world.begin(bridge=False, command=world.with_plugin("slow", SLOW_TO_LEAVE))
    cut = world.mid_answer("queued")
    restart = world.meanwhile("restart", "--now", "--skip-check")

    def take():
        try:
            return socket.create_server(("127.0.0.1", world.port))
        except OSError:
            return None

    with until(take):
        assert restart()["error"]["code"] == "port_taken"
        assert not world.dshs()
    assert world.ok("start")["resumed"] == [cut]
    assert world.finished(cut, 3) == ["SLOW", "<notice>", "queued"]


def test_with_no_login_dsh_counts_as_running_and_the_restart_says_what_it_could_not_do(world):
    pid = world.start().pid
    status = world.ok("status")
    assert (status["state"], status["pid"], status["login"]) == ("running", pid, False)
    assert world.ok("start")["pid"] == pid

    done = world.ok("restart")

    assert done["boot_id"] != status["boot_id"] and len(world.dshs()) == 1
    assert "could not resume" in next(
        n["message"] for n in done["notes"] if n["code"] == "not_resumed"
    )
