"""Whatever is wrong, the error is clear, nothing is signalled and nothing is lost."""

import json
import shutil
import sys

import psutil
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect, unix_connect

from dsh_rebound.base.processes import Pid
from dsh_rebound.demo.sandbox import until
from tests.support.host import Host
from tests.support.world import World

OTHER_API = """
export const inject = ['webServer']
export function apply(ctx) {
  ctx.webServer.server.prependListener('upgrade', (request, socket) => {
    request.url = '/elsewhere'
    socket.end('HTTP/1.1 404 Not Found\\r\\ncontent-length: 0\\r\\n\\r\\n')
  })
}
"""


def serve_folder(world):
    command = [sys.executable, "-m", "http.server", "-b", "127.0.0.1", str(world.port)]
    server = world.spawn(command)
    until(lambda: psutil.Process(server.pid).net_connections())
    return server


def test_the_host_answers_with_no_path_and_a_noisy_library_and_survives_bad_messages(world):
    (world.root / "sitecustomize.py").write_text(
        "import sys\nprint('noise')\n"
        "sys.addaudithook(lambda e, a: e == 'import' and a[0] == 'msgspec' and print('x', flush=True))"
    )
    host = Host(world, PATH="", PYTHONPATH=str(world.root))
    assert host.ask("status")["result"]["instances"] == []

    for message, code in [
        (b"{not json", "bad_message"),
        (b"", "bad_message"),
        (b"\xff\xfe", "bad_message"),
        (b"[" * 100_000, "bad_message"),
        ({"v": 1, "id": 1, "op": "format-disk"}, "bad_message"),
        ({"v": 1, "id": 1, "op": "restart", "now": "yes"}, "bad_message"),
        ({"v": 99, "id": 1, "op": "status"}, "version_mismatch"),
        ({"v": 1, "id": 1, "op": "restart", "url": "file:///etc/passwd"}, "bad_url"),
        (b" " * (3 << 20), "too_large"),
    ]:
        host.send(message)
        reply = host.receive()
        assert (reply["v"], reply["ok"], reply["error"]["code"]) == (1, False, code)

    assert host.ask("status")["ok"]
    host.process.stdin.close()
    assert host.process.stdout.read() == b"" and host.process.wait() == 0


@pytest.mark.parametrize(
    "prefix", ["rebound-", "rebound 中文 " + "long-" * 16], ids=["socket", "port"]
)
def test_the_keeper_wants_its_secret_and_refuses_every_origin(prefix):
    """A path too long for a Unix socket gets a loopback port, as on Windows."""
    with World(prefix=prefix) as world:
        world.ok("config", "language", "en")
        file = world.state / "keeper.json"
        found = json.loads(file.read_text())
        assert file.stat().st_mode & 0o077 == 0 and bool(found["port"]) == ("long" in prefix)

        def enter(**options):
            if found["socket"]:
                return unix_connect(found["socket"], **options)
            return connect(f"ws://127.0.0.1:{found['port']}", proxy=None, **options)

        right = {"Authorization": f"Bearer {found['secret']}"}
        with enter(additional_headers=right):
            pass
        for wrong in (
            {},
            {"additional_headers": {"Authorization": "Bearer guess"}},
            {"additional_headers": right, "origin": "http://127.0.0.1:3080"},
        ):
            with pytest.raises(InvalidStatus, match="403"):
                enter(**wrong).__enter__()


def test_a_listener_that_is_not_dsh_is_never_signalled_whatever_it_claims(world):
    world.refused("not_running", "restart", "--url", world.url)
    server = serve_folder(world)
    assert f"process {server.pid}" in world.refused("not_dsh", "restart", "--url", world.url)

    (world.work / "manifest.webmanifest").write_text('{"name": "DeepSeek Harness"}')
    for command in ("restart", "stop"):
        assert "not to DSH" in world.refused("no_mechanism", command, "--url", world.url)
    assert server.poll() is None


def test_a_recorded_pid_that_is_reused_or_absurd_gets_no_signal(plain):
    journal = plain.folder / "journal.json"
    plain.ok("stop")
    bystander = plain.spawn(["sleep", "600"])
    stored = json.loads(journal.read_text())
    twin = Pid.of(psutil.Process(bystander.pid))
    for pid in (
        {"number": bystander.pid, "started": twin.started - 5},
        *({"number": n, "started": 0} for n in (0, -1)),
    ):
        plain.kill(plain.keeper())
        job = {"id": str(pid), "action": "stop", "began": 0, "steps": [{"phase": "stop", "at": 0}]}
        journal.write_text(json.dumps(stored | {"pid": pid, "job": job}))
        plain.status_when(lambda status: not status["job"])
        assert plain.ok("stop")["notes"][0]["message"] == "DSH is stopped already."
    assert bystander.poll() is None


def test_damaged_state_is_reported_and_kept_and_signals_nothing(plain):
    session = plain.mid_answer("queued")
    pid, folder = plain.ok("status")["pid"], plain.folder
    plain.kill(plain.keeper())
    for file in (folder / "journal.json", folder / "history.json", plain.state / "keeper.json"):
        file.write_text('{"version": 1, "cut off')

    assert "journal.json is damaged" in plain.refused("damaged_state", "restart", "--now")
    assert "history.json is damaged" in plain.refused("damaged_state", "history")

    assert plain.ok("status")["pid"] == pid and len(list(folder.glob("*.damaged-*"))) == 2
    assert plain.ok("restart", "--now", "--url", plain.login_url)["resumed"] == [session]
    assert plain.finished(session, 3) == ["SLOW", "<notice>", "queued"]

    plain.kill(plain.keeper())
    (folder / "journal.json").write_text('{"version": 99}')
    plain.refused("version_mismatch", "restart", "--url", plain.url)
    assert (folder / "journal.json").read_text() == '{"version": 99}'


def test_an_api_of_unknown_shape_gives_one_error_and_the_restart_still_works(world):
    world.start(world.with_plugin("other", OTHER_API))
    status = world.ok("status", "--url", world.login_url)
    assert status["problem"]["code"] == "unknown_api"

    done = world.ok("restart", "--skip-check")

    assert done["boot_id"] != status["boot_id"]
    [note] = [note["message"] for note in done["notes"] if note["code"] == "not_resumed"]
    assert "could not resume" in note and "API" in note
    assert "Traceback" not in (world.state / "keeper.log").read_text()


def test_the_desktop_app_is_refused_with_the_reason(world):
    app = world.root / "DeepSeek Harness"
    shutil.copy(psutil.Process().exe(), app)
    (world.work / "manifest.webmanifest").write_text('{"name": "DeepSeek Harness"}')
    command = [str(app), "-m", "http.server", "-b", "127.0.0.1", str(world.port)]
    server = world.spawn(command, env=world.env | {"PYTHONHOME": sys.base_prefix})
    until(lambda: psutil.Process(server.pid).net_connections())
    assert world.ok("status", "--url", world.url)["desktop"]
    assert "desktop app" in world.refused("no_mechanism", "restart", "--url", world.url)


def test_wrong_usage_exits_with_2_and_failure_with_1(world):
    for words, code, status in [
        (["restart", "--later"], "usage", 2),
        (["status", "--url", "http://[broken?token=hush-hush"], "bad_url", 2),
        (["status"], "not_running", 1),
        (["config", "recovery.policy", "reckless"], "bad_settings", 1),
    ]:
        done = world.text(*words, "--json")
        assert (done.returncode, json.loads(done.stdout)["error"]["code"]) == (status, code)
        assert "hush" not in done.stdout + done.stderr


def test_keys_from_dot_env_and_the_credentials_file_are_kept_out_of_the_log(world):
    (world.home / ".env").write_text("\ufeffOTHER_API_KEY='kept-in-dot-env'\r\n")
    world.begin(bridge=False)
    world.call("credentials/set", ref="THIRD_API_KEY", value="kept-by-dsh-itself")
    with world.output.open("a") as log:
        log.write("sent kept-in-dot-env and kept-by-dsh-itself\n")
    assert world.ok("logs")["lines"][-1] == "sent [redacted] and [redacted]"


def test_a_log_of_5_mb_is_read_whole_in_frames_under_1_mib_and_stays_text(plain):
    lines = [f'{number} "quoted" \\ 中文 \x1b[2J{"x" * 80}' for number in range(50_000)]
    with plain.output.open("a") as log:
        log.write("\n".join([*lines, f"key {plain.dsh_env['DEEPSEEK_API_KEY']}", ""]))
    host, page, text = Host(plain), {"cursor": 0, "more": True}, ""
    while page["more"]:
        page = host.ask("logs", url=plain.url, cursor=page["cursor"])["result"]
        text += page["text"]
    expected = [line.replace("\x1b[2J", "") for line in lines]
    assert text.splitlines()[-50_001:] == [*expected, "key [redacted]"]
    assert plain.text("logs").stdout == text and plain.token not in text
