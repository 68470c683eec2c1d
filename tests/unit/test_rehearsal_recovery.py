"""Diagnosis, safe mode and rollback never lose the user's text or show their secrets."""

import asyncio
import json
import sys
import time

import msgspec
import pytest

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.base.settings import RehearsalSettings
from dsh_rebound.dsh.process.command import Command, Launch
from dsh_rebound.dsh.profile import patch_file
from dsh_rebound.protocol.verdict import Change
from dsh_rebound.rehearsal.rehearser import Rehearser
from dsh_rebound.repair.diagnosis import diagnose
from dsh_rebound.repair.repairs import Repairs
from tests.support.corpus import repairs, write

GOOD = (
    "\ufeff# 我的\r\n- insert:\r\n  - {id: a, name: ./a.mjs, config: {apiKey: inline-secret-1}}\r\n"
)
MORE = "- insert:\r\n  - {id: b, name: ./插 件.mjs}\r\n"
BRIDGE = [{"insert": [{"id": "dsh-rebound", "name": "./rebound/bridge/index.js"}]}]
READY = "dsh web: http://127.0.0.1:1/?token=abcdefgh\n"


@pytest.fixture
def patch(tmp_path):
    path = tmp_path / "家 home" / "cordis.patch.yml"
    path.parent.mkdir()
    path.write_bytes(GOOD.encode())
    patch_file.add_block(path, "bridge", BRIDGE)
    return path


@pytest.fixture
def rehearser(tmp_path, patch):
    env = {"DSH_HOME": str(patch.parent), "MY_API_KEY": "environment-secret"}
    launch = Launch(Command((sys.executable,), "web"), str(tmp_path), env)
    rehearser = Rehearser(launch, tmp_path / "state", RehearsalSettings, lambda: None, Repairs)
    asyncio.run(rehearser.mark_good(time.time()))
    return rehearser


def append(path, text):
    path.write_bytes(path.read_bytes() + text.encode())
    return path.read_bytes()


def disabled(path):
    return [r["id"] for r in patch_file.rows_of(path, patch_file.read(path)) if "disabled" in r]


def test_safe_mode_grows_spares_the_bridge_and_keeps_edits_made_meanwhile(patch, rehearser):
    before = append(patch, MORE)
    assert repairs(rehearser).enter_safe_mode(["b"]) == disabled(patch) == ["b"]
    assert repairs(rehearser).enter_safe_mode(["dsh-rebound"]) == disabled(patch) == ["b", "a"]
    append(patch, "- id: mine\r\n")
    assert repairs(rehearser).leave_safe_mode() == repairs(rehearser).safe_mode() == []
    assert patch.read_bytes() == before + b"- id: mine\r\n"


def test_invalid_yaml_is_stood_in_for_by_the_last_good_file(patch, rehearser):
    good, broken = patch.read_bytes(), append(patch, "- [oops\r\n")
    assert repairs(rehearser).enter_safe_mode([]) == [str(patch)]
    assert patch.read_bytes() == good
    assert "-- [oops" in repairs(rehearser).rollback_preview().diff
    repairs(rehearser).leave_safe_mode()
    assert patch.read_bytes() == broken
    assert not list(patch.parent.glob("*.rebound-*"))


def test_an_edited_stand_in_and_the_original_both_survive(patch, rehearser):
    broken = append(patch, "- [oops\r\n")
    repairs(rehearser).enter_safe_mode([])
    edited = append(patch, MORE)
    [kept] = repairs(rehearser).leave_safe_mode()
    assert (patch.read_bytes(), patch.with_name(kept.rpartition("/")[2]).read_bytes()) == (
        edited,
        broken,
    )


def test_a_blamed_bundle_is_taken_out_of_the_manifest_for_the_time_being(patch, rehearser):
    folder = patch.parent / "profiles/web"
    text = '{"dsh": {"profile": {"bundles": ["@deepseek-ai/dsh-base", "pack"]}}}'
    manifest = write(folder / "package.json", text)
    write(folder / "node_modules/pack/package.json", '{"dsh": {"bundle": {"patch": "p.yml"}}}')
    write(folder / "node_modules/pack/p.yml", "- {id: webserver, config: {}}\n")
    assert repairs(rehearser).enter_safe_mode(["webserver"]) == ["webserver", "pack"]
    assert json.loads(manifest.read_text())["dsh"]["profile"]["bundles"] == [
        "@deepseek-ai/dsh-base"
    ]
    repairs(rehearser).leave_safe_mode()
    assert manifest.read_text() == text


def test_rollback_shows_no_secret_keeps_the_bridge_and_can_be_undone(tmp_path, patch, rehearser):
    good = patch.read_bytes()
    assert repairs(rehearser).rollback_preview().available is False
    broken = append(patch, "- [oops\r\n")
    preview = repairs(rehearser).rollback_preview()
    assert preview.available
    assert "[redacted]" in preview.diff
    assert "inline-secret" not in preview.diff
    repairs(rehearser).rollback()
    assert patch.read_bytes() == good
    assert repairs(rehearser).rollback_preview().undo_available
    assert not any(b"-secret" in path.read_bytes() for path in (tmp_path / "state").iterdir())

    since = append(patch, MORE)
    [kept] = repairs(rehearser).undo_rollback()
    assert (patch.read_bytes(), (tmp_path / kept).read_bytes()) == (broken, since)


@pytest.mark.parametrize("action", ["rollback", "undo_rollback"])
def test_with_nothing_to_go_back_to_it_says_so(rehearser, action):
    with pytest.raises(ReboundError) as refused:
        getattr(repairs(rehearser), action)()
    assert refused.value.code == "not_found"


def crash_of(file, message="Error: boom"):
    return f"dsh: fatal uncaught exception: {message}\n    at tick ({file.as_uri()}:3:9)\n"


@pytest.mark.parametrize("prefix", ["", "Jan 02 10:00:00 host dsh[71]: "])
def test_a_crash_is_traced_to_its_plugin_in_a_huge_log(patch, rehearser, prefix):
    append(patch, MORE)
    crash = crash_of(patch.parent / "插 件.mjs", "Error: {{x}} environment-secret")
    log = "Error: just noise\n" * 300_000 + "".join(prefix + s for s in crash.splitlines(True))
    diagnosis = diagnose(log, rehearser.launch, Change(["a"], str(patch), 1))
    assert diagnosis.blamed == ["b"]
    assert "{{x}} [redacted]" in diagnosis.summary
    assert "插 件.mjs:3" in diagnosis.lines[1]
    assert len(msgspec.json.encode(diagnosis)) < 2000


def test_an_earlier_crash_and_a_boot_warning_are_not_the_cause(patch, rehearser):
    warning = "dsh: warning: 1 entry did not activate\na (./a.mjs): Error: harmless\n"
    log = READY + crash_of(patch.parent / "a.mjs") + warning + READY
    diagnosis = diagnose(log, rehearser.launch, None)
    assert diagnosis.blamed == []
    assert "abcdefgh" not in str(diagnosis)


def test_silence_is_blamed_on_the_last_change(patch, rehearser):
    append(patch, MORE)
    diagnosis = diagnose("", rehearser.launch, rehearser.last_change)
    assert (diagnosis.blamed, diagnosis.lines) == (["b"], [])
