"""No config file can make reading it take unbounded time or memory."""

import asyncio
import json
import os
import sys
from pathlib import Path

import pytest

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.base.settings import RehearsalSettings
from dsh_rebound.dsh.process.command import Command, Launch
from dsh_rebound.dsh.profile import limits, patch_file, yaml_reader
from dsh_rebound.dsh.profile.credentials import known_secrets
from dsh_rebound.rehearsal.rehearser import Rehearser
from dsh_rebound.rehearsal.trials import confine
from dsh_rebound.repair.diagnosis import diagnose
from dsh_rebound.repair.repairs import Repairs
from tests.support.corpus import nested_aliases, repairs, write

PATH = Path("cordis.patch.yml")
ALIAS_CHAIN = "".join(f"- k: &a{n + 1} {'[' * 60}*a{n}{']' * 60}\n" for n in range(30))
OVER_LIMIT = {
    "nested aliases": (nested_aliases(), "aliases that expand it to more than 4 MiB"),
    "a long text repeated": (f"- a: &a {'x' * 50_000}\n  b: [{'*a,' * 9999}]", "aliases that"),
    "aliases as a key": (nested_aliases(5) + f"    ? [{'*a5,' * 99}]\n    : x\n", "aliases that"),
    "a recursive alias": ("- insert: &a [{group: true, config: *a}]", "contains itself"),
    "deep brackets": ("- a: " + "[" * 500 + "]" * 500, "more than 100 levels"),
    "deep blocks": ("- " * 5000 + "a", "more than 100 levels"),
    "deep through aliases": (f"- k: &a0 x\n{ALIAS_CHAIN}", "more than 100 levels"),
    "a large file": ("#" * limits.LARGEST + "\n[]", "larger than 4 MiB"),
}


@pytest.fixture
def rehearser(tmp_path, monkeypatch):
    """With no confinement, nothing but a refusal can give an agent a verdict."""
    monkeypatch.setattr(confine, "tool", lambda: None)
    launch = Launch(Command((sys.executable,), "web"), str(tmp_path), {"DSH_HOME": "."})
    return Rehearser(launch, tmp_path / "state", RehearsalSettings, lambda: None, Repairs)


@pytest.mark.parametrize("case", OVER_LIMIT)
def test_a_patch_file_over_a_limit_is_refused_by_name(tmp_path, rehearser, case):
    text, cause = OVER_LIMIT[case]
    path = write(tmp_path / PATH, text)
    for attempt in (rehearser.gate(by_person=False), rehearser.check("a", by_person=False)):
        [finding] = asyncio.run(attempt).findings
        assert finding.severity == "fatal" and cause in finding.message
        assert str(path) in finding.message
    with pytest.raises(ReboundError, match=cause):
        patch_file.add_block(path, "bridge", [{"id": "x"}])
    assert repairs(rehearser).safe_mode() == diagnose("", rehearser.launch, None).blamed == []
    assert path.read_text() == text


def test_a_file_that_was_not_read_is_not_remembered_as_good(tmp_path, rehearser):
    path = write(tmp_path / PATH, OVER_LIMIT["a large file"][0])
    asyncio.run(rehearser.mark_good(2e10))
    assert path not in repairs(rehearser).good_config()


def test_safe_mode_sets_nested_aliases_aside(tmp_path, rehearser):
    path = write(tmp_path / PATH, nested_aliases())
    assert repairs(rehearser).enter_safe_mode([]) == [str(path)]
    assert repairs(rehearser).leave_safe_mode() == []
    assert path.read_text() == nested_aliases()


def test_a_bundle_with_nested_aliases_is_refused_in_use_or_not(tmp_path, rehearser):
    folder = tmp_path / "profiles/web"
    write(folder / "node_modules/pack/package.json", '{"dsh": {"bundle": {"patch": "p.yml"}}}')
    write(folder / "node_modules/pack/p.yml", nested_aliases())
    with pytest.raises(ReboundError, match=r"p\.yml has YAML aliases"):
        asyncio.run(rehearser.check("pack", by_person=False))
    write(folder / "package.json", '{"dsh": {"profile": {"bundles": ["pack"]}}}')
    [finding] = asyncio.run(rehearser.gate(by_person=False)).findings
    assert (finding.plugin, finding.severity) == ("pack", "fatal")


@pytest.mark.parametrize("depth", [900, 100_000])
def test_a_deep_manifest_counts_as_invalid(tmp_path, rehearser, depth):
    text = '{"dsh": {"profile": {"bundles": %s}}}' % ("[" * depth + "]" * depth)
    manifest = write(tmp_path / "profiles/web/package.json", text)
    asyncio.run(rehearser.take_stock())
    assert repairs(rehearser).enter_safe_mode([]) == [str(manifest)]


def test_a_pipe_in_a_files_place_is_not_waited_for(tmp_path, rehearser):
    for name in (PATH, ".env", ".credentials.yaml"):
        os.mkfifo(tmp_path / name)
    assert known_secrets(rehearser.launch) == []
    assert "pipe" in asyncio.run(rehearser.gate(by_person=False)).findings[0].message


def test_secrets_are_found_beside_aliases_and_huge_lines(tmp_path, rehearser):
    write(tmp_path / ".credentials.yaml", f"{nested_aliases()}- MY_KEY: stored-secret\n")
    write(tmp_path / PATH, f"- a: {'b' * 10**6}\n  token: {'c1' * 10**6}\n")
    write(tmp_path / ".env", f"{' ' * 10**6}\n{'d' * 10**6}\nA_KEY=env-file-secret\n")
    found = known_secrets(rehearser.launch)
    assert {"stored-secret", "env-file-secret"} < set(found)
    assert sum(map(len, found)) < 20_000


def test_the_number_of_readings_does_not_grow_with_the_rows(tmp_path, rehearser, monkeypatch):
    text = "".join(f"- insert: [{{id: p{n}, name: m}}]\n" for n in range(2000))
    path, readings, parse = write(tmp_path / PATH, text), [], yaml_reader.parse
    monkeypatch.setattr(yaml_reader, "parse", lambda *given: readings.append(1) or parse(*given))
    assert len(repairs(rehearser).enter_safe_mode([])) == 2000
    repairs(rehearser).leave_safe_mode()
    assert path.read_text() == text and len(readings) < 10


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("[&x {a: b}, *x]", [{"a": "b"}] * 2),
        ("[&x a, &x b, *x]", ["a", "b", "b"]),
        ("[&my.x a, &默认 b, &其他 c, *my.x, *默认]", ["a", "b", "c", "a", "b"]),
        ("[::1, :8080, a::b, 'c, :d']", ["::1", ":8080", "a::b", "c, :d"]),
        (json.dumps("😀 \\ud83d"), "😀 \\ud83d"),
        ("C:\\udd00", "C:\\udd00"),
        ("a\u2028b\x85c", "a\u2028b\x85c"),
        ("!!js a + 1", "a + 1"),
    ],
)
def test_what_dsh_reads_is_read_the_same(text, value):
    assert patch_file.rows_of(PATH, f"- id: {text}\n") == [{"id": value}]


def test_a_row_that_is_an_alias_and_an_empty_flow_value_can_be_edited_around():
    text = "- &row {id: a, config:}\n- *row\n"
    added = patch_file.with_rows(PATH, text, [{"id": "b"}])
    assert patch_file.without(PATH, added, lambda row: row["id"] == "b") == text
