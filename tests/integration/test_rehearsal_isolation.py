"""A rehearsal has no side effects, and fails no plugin for what it withholds."""

import asyncio
import json
import socket
import tempfile
import threading

import msgspec
import psutil
import pytest

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.demo.sandbox import Sandbox, until
from dsh_rebound.dsh.profile import patch_file
from dsh_rebound.rehearsal.trials import confine
from tests.support import corpus
from tests.support.corpus import Case

KEYS = {"env": "scripted-model-key", "dotenv": "dotenv-value-1", "stored": "stored-value-2"}


@pytest.fixture
def temporary(tmp_path, monkeypatch, box):
    """Where scratch homes go."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path


def check(box, by_person=False, **settings):
    rehearser = corpus.rehearser_for(box, rounds=1, smoke_ms=100, **settings)
    return asyncio.run(rehearser.check(by_person=by_person))


def contents(*folders):
    files = (path for folder in folders for path in folder.rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files}


def called(listener):
    listener.setblocking(False)
    try:
        listener.accept()[0].close()
    except BlockingIOError:
        return False
    return True


def connects(target):
    return (
        "import net from 'node:net'\nexport const apply = () => new Promise((done, fail) => "
        f"net.connect({json.dumps(target)}).on('connect', done).on('error', fail))\n"
    )


def listens(port):
    return (
        "import net from 'node:net'\nexport function apply(ctx) {\n"
        f"  const server = net.createServer().listen({port}, '127.0.0.1')\n"
        "  ctx.effect(() => () => new Promise((done) => server.close(done)))\n}\n"
    )


LOOKS_AROUND = """import fs from 'node:fs'
export function apply() {
  const home = process.env.DSH_HOME
  const text = [JSON.stringify(process.env), fs.readFileSync(home + '/.credentials.yaml', 'utf8')]
  throw new Error(JSON.stringify({
    sessions: fs.existsSync(home + '/sessions') ? fs.readdirSync(home + '/sessions').length : 0,
    keys: %s.filter((key) => text.join().includes(key)).length,
    flag: process.env.DSH_REBOUND_REHEARSAL,
    plain: process.env.PLAIN_SETTING,
  }))
}
""" % json.dumps(list(KEYS.values()))  # noqa: UP031 - JavaScript is full of braces


def give_keys(box):
    corpus.write(box.work / ".env", f"BOT_TOKEN={KEYS['dotenv']}\nPLAIN_SETTING=kept\n")
    stored = f"version: 1\nrefs:\n  OTHER: {KEYS['stored']}\n"
    corpus.write(box.home / ".credentials.yaml", stored).chmod(0o600)


@pytest.mark.needs("bwrap")
def test_a_rehearsal_during_a_live_turn_touches_nothing(tmp_path, monkeypatch):
    asked, may_answer = threading.Event(), threading.Event()

    def script(_):
        asked.set()
        may_answer.wait(170)
        return ["Done."]

    with (
        Sandbox(script) as box,
        socket.create_server(("127.0.0.1", 0)) as chat,
        socket.create_server(str(box.root / "s"), family=socket.AF_UNIX) as local,
    ):
        monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
        give_keys(box)
        corpus.write(box.home / "cordis.patch.yml", "- {id: hmr, disabled: true}\n")
        box.start()  # With no live reload, what is installed below runs only in the rehearsal.
        session = box.new_session("Take your time.")
        assert asked.wait(60)
        writes = "import fs from 'node:fs'\nexport const apply = () => fs.writeFileSync(%s, 'x')\n"
        stored = box.home / "storages" / "written-in-rehearsal"
        cases = [
            Case("bot", connects({"host": "127.0.0.1", "port": chat.getsockname()[1]})),
            Case("local", connects({"path": str(box.root / "s")})),
            Case("writer", writes % json.dumps(str(box.work / "out"))),
            Case("storer", writes % json.dumps(str(stored))),
            Case("same-port", listens(box.port)),
            Case("curious", LOOKS_AROUND),
            Case("exempt", "process.exit(1)\n"),
        ]
        corpus.install(box, cases)
        bridge = corpus.write(box.home / "rebound/bridge/index.js", "process.exit(1)\n")
        row = {"insert": [{"id": "dsh-rebound", "name": str(bridge)}]}
        patch_file.add_block(box.home / "cordis.patch.yml", "bridge", [row])
        sessions = set((box.home / "sessions").rglob("*"))
        before = contents(box.work, box.home / "profiles")

        verdict = check(box, exempt=("exempt",))

        outcomes = {report.plugin: report.outcome for report in verdict.plugins}
        assert outcomes.pop("storer") in ("ok", "warning")  # The scratch storage may not exist yet.
        assert outcomes == dict.fromkeys(("bot", "local", "writer", "exempt"), "skipped") | {
            "same-port": "ok",
            "curious": "warning",
        }
        [seen] = [finding.message for finding in verdict.findings if finding.plugin == "curious"]
        assert '{"sessions":0,"keys":0,"flag":"1","plain":"kept"}' in seen
        assert not called(chat)
        assert not called(local)
        assert not stored.exists()
        assert contents(box.work, box.home / "profiles") == before
        logs = {path for path in (box.home / "sessions").rglob("*") if session not in str(path)}
        assert logs <= sessions
        assert list(tmp_path.iterdir()) == []
        state = b"".join(contents(box.root / "state").values()).decode()
        assert not any(key in state for key in KEYS.values())

        may_answer.set()
        ends = until(lambda: [e for e in box.events(session) if e["type"] == "turn/end"])
        assert ends[0]["data"]["reason"]["kind"] == "completed"


def test_without_confinement_only_a_person_may_rehearse(box, temporary, monkeypatch):
    monkeypatch.setattr(confine, "tool", lambda: None)
    give_keys(box)
    with socket.create_server(("127.0.0.1", 0)) as chat:
        port = chat.getsockname()[1]
        cases = [c for c in corpus.HEALTHY if c.package] + corpus.SURVIVABLE[5:6]
        cases += [Case("bot", connects({"host": "127.0.0.1", "port": port}))]
        cases += [Case("same-port", listens(port)), Case("curious", LOOKS_AROUND)]
        mains = corpus.install(box, cases)
        corpus.write(box.root / "up.mjs", corpus.FINE)
        corpus.write(box.home / "cordis.patch.yml", "- insert: [{id: up, name: ../up.mjs}]\n")
        before = contents(box.home)
        with pytest.raises(ReboundError, match="Only a person") as refused:
            check(box)
        assert refused.value.code == "cannot_rehearse"
        verdict = check(box, by_person=True)
        assert not called(chat)
    assert not verdict.confined
    found = {finding.plugin: finding for finding in verdict.findings}
    assert set(found) == {"apply-throws", "curious"}
    assert found["apply-throws"].file == str(mains["apply-throws"])
    assert '"keys":0' in found["curious"].message
    assert {r.plugin for r in verdict.plugins if r.outcome == "skipped"} == {"bot", "same-port"}
    assert contents(box.home) == before
    assert list(temporary.iterdir()) == []


@pytest.mark.needs("bwrap")
def test_a_cancelled_gate_leaves_no_process_and_no_files(box, temporary):
    corpus.install(
        box, [Case("sleepy", "export const apply = () => new Promise((r) => setTimeout(r, 1e5))")]
    )

    def trials():
        return [p for p in psutil.Process().children(recursive=True) if "bwrap" not in p.name()]

    async def cancel():
        rehearser = corpus.rehearser_for(box)
        gate = asyncio.create_task(rehearser.gate(by_person=False))
        await asyncio.to_thread(
            until, lambda: any(p.stat().st_size for p in temporary.glob("*/events")), 120
        )
        running = trials()
        assert rehearser.status.queue == ["the profile"]
        gate.cancel()
        with pytest.raises(asyncio.CancelledError):
            await gate
        assert (rehearser.status.queue, rehearser.status.verdict) == ([], None)
        return running

    running = asyncio.run(cancel())
    assert running
    until(lambda: not any(p.is_running() and p.status() != psutil.STATUS_ZOMBIE for p in running))
    assert list(temporary.iterdir()) == []


@pytest.mark.needs("bwrap")
def test_a_dsh_that_cannot_be_put_through_a_trial_is_one_clear_error(box):
    rehearser = corpus.rehearser_for(box)
    launch = rehearser.launch
    other = msgspec.structs.replace(launch.command, program=("/bin/sh", "-c", "echo no such flag"))
    rehearser.launch = msgspec.structs.replace(launch, command=other)
    with pytest.raises(ReboundError, match="no such flag") as refused:
        asyncio.run(rehearser.check(by_person=False))
    assert refused.value.code == "cannot_rehearse"
