"""What counts as a change, what a good boot vouches for, and what a check refuses."""

import asyncio
import json
import os
import sys
import time

import pytest

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.base.settings import RehearsalSettings
from dsh_rebound.dsh.process.command import Command, Launch
from dsh_rebound.dsh.profile import patch_file
from dsh_rebound.dsh.profile.layout import plain_manifest
from dsh_rebound.rehearsal.rehearser import Rehearser
from dsh_rebound.rehearsal.trials import confine
from dsh_rebound.repair.repairs import Repairs
from tests.support.corpus import FINE, repairs, write

ROWS = "- insert:\n  - {id: file, name: ../../../a.mjs}\n  - {id: package, name: '@s/p'}\n"


@pytest.fixture
def rehearser(tmp_path, monkeypatch):
    """With no confinement, a gate that wants a rehearsal says so at once."""
    monkeypatch.setattr(confine, "tool", lambda: None)
    launch = Launch(Command((sys.executable,), "web"), str(tmp_path), {"DSH_HOME": "dsh"})
    return Rehearser(launch, tmp_path / "state", RehearsalSettings, lambda: None, Repairs)


@pytest.fixture
def profile(tmp_path):
    folder = tmp_path / "dsh/profiles/web"
    write(folder / "cordis.patch.yml", ROWS)
    write(tmp_path / "a.mjs", "import './lib/b.mjs'\n")
    write(tmp_path / "lib/b.mjs", "// one")
    write(tmp_path / "linked/package.json", '{"dependencies": {"d": "1"}}')
    write(tmp_path / "linked/index.js", FINE)
    write(folder / "node_modules/d/package.json", '{"version": "1"}')
    (folder / "node_modules/@s").mkdir()
    (folder / "node_modules/@s/p").symlink_to(tmp_path / "linked")
    return folder


def wants_rehearsal(rehearser):
    try:
        assert asyncio.run(rehearser.gate(by_person=False)) is None
    except ReboundError as error:
        assert error.code == "cannot_rehearse"
        return True
    return False


def mark_good(rehearser, booted_at=None):
    asyncio.run(rehearser.mark_good(booted_at or time.time()))


def boot_time():
    """An instant that the file system's coarse clock has passed too."""
    now = time.time()
    time.sleep(0.03)
    return now


@pytest.mark.parametrize(
    ("file", "text", "plugins"),
    [
        ("lib/b.mjs", "// two", ["file"]),
        ("a.mjs", None, ["file"]),
        ("linked/lib/new.js", "", ["package"]),
        ("dsh/profiles/web/node_modules/d/package.json", '{"version": "2"}', ["package"]),
        ("dsh/cordis.patch.yml", "- {id: webserver, config: {}}", ["webserver"]),
        ("dsh/cordis.patch.yml", "", []),
        ("dsh/profiles/web/cordis.patch.yml", "[", []),
        ("dsh/profiles/web/package.json", "{}", []),
        ("dsh/.env", "A=1", []),
    ],
)
def test_an_edit_is_seen_at_once(tmp_path, profile, rehearser, file, text, plugins):
    mark_good(rehearser)
    assert not wants_rehearsal(rehearser)
    path = tmp_path / file
    path.unlink() if text is None else write(path, text)
    assert wants_rehearsal(rehearser)
    assert (rehearser.last_change.plugins, rehearser.last_change.file) == (plugins, str(path))


def test_an_edit_that_keeps_size_and_time_is_seen_and_taking_it_back_is_too(
    tmp_path, profile, rehearser
):
    path = tmp_path / "lib/b.mjs"
    before = path.stat()
    mark_good(rehearser)
    for text in ("// two", "// one") * 10:
        path.write_text(text)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert wants_rehearsal(rehearser) == (text == "// two")


def test_what_dsh_and_we_write_is_no_change(tmp_path, profile, rehearser):
    booted_at = boot_time()
    write(profile / "package.json", json.dumps(json.loads(plain_manifest()) | {"name": "web"}))
    row = {"insert": [{"id": "dsh-rebound", "name": "./rebound/bridge/index.js"}]}
    patch_file.add_block(tmp_path / "dsh/cordis.patch.yml", "bridge", [row])
    mark_good(rehearser, booted_at)
    patch_file.add_block(profile / "cordis.patch.yml", "bridge", [row])
    for name in ("profiles/web/cordis.yml", "sessions/a/log.json", "rebound/bridge/index.js"):
        write(tmp_path / "dsh" / name, "x")
    write(tmp_path / "linked/state.json", "{}")
    assert not wants_rehearsal(rehearser)
    assert rehearser.last_change is None


def test_a_good_boot_does_not_vouch_for_later_edits(tmp_path, profile, rehearser):
    booted_at = boot_time()
    os.utime(write(tmp_path / "lib/b.mjs", "// two"), (0, 0))  # as an unpacked package is dated
    mark_good(rehearser, booted_at)
    assert wants_rehearsal(rehearser)
    assert rehearser.last_change.plugins == ["file"]


def test_the_last_good_config_is_the_one_that_the_boot_found(profile, rehearser):
    booted_at = boot_time()
    assert wants_rehearsal(rehearser)
    write(profile / "cordis.patch.yml", "[")
    mark_good(rehearser, booted_at)
    repairs(rehearser).rollback()
    assert (profile / "cordis.patch.yml").read_text() == ROWS


def test_before_any_good_boot_only_an_untouched_dsh_needs_no_rehearsal(tmp_path, rehearser):
    assert not wants_rehearsal(rehearser)
    write(tmp_path / "dsh/cordis.patch.yml", ROWS)
    assert wants_rehearsal(rehearser)


def test_the_baseline_outlives_the_keeper_and_damaged_state_does_not_stop_it(
    tmp_path, profile, rehearser
):
    def another():
        return Rehearser(
            rehearser.launch, tmp_path / "state", RehearsalSettings, lambda: None, Repairs
        )

    mark_good(rehearser)
    assert not wants_rehearsal(another())
    write(tmp_path / "state/rehearsal.json", "{")
    assert wants_rehearsal(another())


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ({"rounds": 5}, "usage"),
        ({"smoke_ms": -1}, "usage"),
        ({"plugin": " "}, "usage"),
        ({"plugin": "a\0"}, "usage"),
        ({"source": "\n"}, "usage"),
        ({"source": "x" * (2**20 + 1)}, "too_large"),
        ({"plugin": "absent"}, "not_found"),
        ({"plugin": "x" * 4000}, "not_found"),
        ({"plugin": "file"}, "cannot_rehearse"),
    ],
)
def test_a_bad_request_gets_a_code(profile, rehearser, arguments, code):
    with pytest.raises(ReboundError) as refused:
        asyncio.run(rehearser.check(**arguments, by_person=False))
    assert refused.value.code == code
