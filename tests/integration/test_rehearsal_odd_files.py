"""Patch files over the limits, lost records and paths that are not UTF-8, on real DSH."""

import asyncio
import shutil
import sys
import time

import pytest

from tests.support import corpus
from tests.support.corpus import FINE, TIMER_CRASH, Case, nested_aliases, repairs

pytestmark = pytest.mark.needs("bwrap")
CAUSE = "has YAML aliases that expand it"


def test_nested_aliases_are_refused_and_ordinary_ones_are_not(world):
    overlay = corpus.write(world.root / "extra.yml", "[]\n")  # DSH reads it only at a boot.
    command = [*world.command[:2], "--patch", str(overlay), *world.command[2:]]
    dsh = world.begin(bridge=False, command=command)
    overlay.write_text(nested_aliases())
    assert f"{overlay} {CAUSE}" in world.refused("rehearsal_failed", "restart")
    assert CAUSE in str(world.cli("check"))
    assert world.ok("status")["pid"] == dsh.pid

    plugin = corpus.write(world.root / "p.mjs", FINE)
    rows = f"{{id: a, name: &my.file {plugin}, config: [::1]}}, {{id: b, name: *my.file}}"
    overlay.write_text(f"- insert: [{rows}]\n")
    reports = world.ok("check")["plugins"]
    assert {each["plugin"]: each["outcome"] for each in reports} == {"a": "ok", "b": "ok"}


def test_install_refuses_nested_aliases_and_writes_nothing(world):
    patch = corpus.write(world.home / "cordis.patch.yml", nested_aliases())
    where = ("--dsh-home", str(world.home), "--browser-dir", str(world.root / "chromium"))
    assert f"{patch} {CAUSE}" in world.refused("too_large", "install", *where)
    assert list(world.home.iterdir()) == [patch]


@pytest.mark.parametrize("leave", [("rollback", "--leave-safe-mode"), ("uninstall",)])
def test_safe_mode_is_shown_and_left_after_the_state_folder_is_deleted(world, leave):
    bundle = corpus.as_bundle("pack", "- insert: [{id: packed, name: pack}]\n")
    corpus.install(world, [Case("mine"), Case("packed", **bundle)])
    world.begin(bridge=True)
    manifest = world.home / "profiles/web/package.json"
    before = manifest.read_text()
    world.ok("start", "--safe")
    world.kill(world.keeper())
    shutil.rmtree(world.state)

    assert set(world.ok("status")["safe_mode"]) == {"mine", "pack", "packed"}
    world.ok(*leave)
    assert manifest.read_text() == before and not list(world.home.rglob("*.rebound-*"))
    assert not any("safe-mode" in path.read_text() for path in world.home.glob("*.yml"))
    assert "not on" in world.refused("not_found", "rollback", "--leave-safe-mode")


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems allow no such names.")
def test_paths_and_variables_that_are_not_utf8(box):
    box.work, home = box.root / "caf\udce9", box.root / "caf\udce9/home"
    home.mkdir(parents=True)
    box.home.rmdir()
    box.home.symlink_to(home)  # DSH can reach such a home only through a link.
    box.dsh_env["CAF\udce9_KEY"] = "secret-\udce9-value"
    corpus.install(box, [Case("old")])
    rehearser, patch = corpus.rehearser_for(box, rounds=1), home / "profiles/web/cordis.patch.yml"
    good = patch.read_text()
    asyncio.run(rehearser.mark_good(time.time() + 1))

    corpus.install(box, [Case("new", TIMER_CRASH, row={"id": None})])
    edited = patch.read_text()
    verdict = asyncio.run(rehearser.gate(by_person=False))
    [finding] = verdict.findings
    assert (finding.severity, finding.kind) == ("fatal", "crash")
    assert repairs(rehearser).enter_safe_mode([finding.plugin]) == [finding.plugin]
    assert asyncio.run(rehearser.gate(by_person=False)).outcome == "ok"
    repairs(rehearser).rollback()
    assert (patch.read_text(), repairs(rehearser).safe_mode()) == (good, [])
    assert repairs(rehearser).undo_rollback() == [] and patch.read_text() == edited

    patch.write_text(nested_aliases())
    assert str(patch) in asyncio.run(rehearser.gate(by_person=False)).findings[0].message
