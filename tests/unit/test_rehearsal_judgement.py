"""The confinement tools, time limits, false positives, and the size of a verdict."""

import sys
from pathlib import Path

import msgspec
import pytest

from dsh_rebound.dsh.process.command import Command, Launch
from dsh_rebound.protocol.verdict import Finding
from dsh_rebound.rehearsal.changes.inputs import Scanner
from dsh_rebound.rehearsal.trials import confine, report
from dsh_rebound.rehearsal.trials.events import Patience, Starting, beats_allowed
from dsh_rebound.rehearsal.trials.judge import TrialResult
from dsh_rebound.rehearsal.trials.plan import Plan
from dsh_rebound.rehearsal.trials.sandbox_false_positives import sandbox_cause
from tests.support.corpus import write


def stand_in(tmp_path, monkeypatch, name, script):
    write(tmp_path / name, f"#!/bin/sh\n{script}\n").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(confine, "tool", lambda: name)


def test_sandbox_exec_gets_a_profile_that_denies_by_default(tmp_path, monkeypatch):
    stand_in(tmp_path, monkeypatch, "sandbox-exec", 'printf "%s\\0" "$@" > "$0.arguments"')
    assert confine.why_unconfined() is None
    words = (tmp_path / "sandbox-exec.arguments").read_text().split("\0")
    assert (words[0], words[2], words[4]) == ("-D", "-p", "/bin/sh")
    assert words[3].startswith("(version 1)\n(deny default)\n")
    assert "network-outbound" not in words[3]


def test_paths_reach_sandbox_exec_as_parameters():
    odd = Path('/a "b") (allow default')
    *parameters, profile = confine.seatbelt_arguments(
        confine.Confinement(odd, odd, (odd / "sessions",))
    )
    assert parameters == ["-D", f"SCRATCH={odd}", "-D", f"HIDDEN_0={odd}/sessions", "-p"]
    assert "allow default" not in profile
    assert profile.endswith('(deny file-read* (subpath (param "HIDDEN_0")))')


def test_a_tool_that_is_there_but_does_not_work_is_reported(tmp_path, monkeypatch):
    stand_in(tmp_path, monkeypatch, "bwrap", "echo 'No permissions to create it' >&2; exit 1")
    assert "No permissions to create it" in confine.why_unconfined()


def test_a_missing_tool_is_reported_with_its_package(monkeypatch):
    monkeypatch.setattr(confine, "tool", lambda: "bwrap")
    monkeypatch.setattr(confine.shutil, "which", lambda *_, **__: None)
    assert "bubblewrap" in confine.why_unconfined()


@pytest.mark.parametrize(
    ("holds", "online", "beats"),
    [
        ([], set(), 30),
        (["Interval"], set(), 200),
        (["Timeout"], set(), None),
        (["Timeout"], {"p"}, 30),
    ],
)
def test_a_plugin_that_something_can_still_wake_gets_longer(holds, online, beats):
    assert beats_allowed([Starting("p", "apply", holds)], online, Patience()) == beats


@pytest.mark.parametrize(
    ("message", "tool", "expected"),
    [
        ("TypeError: fetch failed", "bwrap", True),
        ("Error: BOT_TOKEN looks wrong", "bwrap", True),
        (f"Error: ENOENT: no such file or directory, open '{__file__}'", "bwrap", True),
        (f"Error: ENOENT: no such file or directory, open '{__file__}.absent'", "bwrap", False),
        ("Error: listen EADDRINUSE", "sandbox-exec", True),
        ("Error: listen EADDRINUSE", "bwrap", False),
        ("Error: EROFS: read-only file system", None, False),
        ("TypeError: x is not a function", "bwrap", False),
    ],
)
def test_only_what_the_rehearsal_withheld_is_blamed_on_the_sandbox(message, tool, expected):
    finding = Finding("p", "fatal", "crash", "smoke", 1, message)
    assert (sandbox_cause(finding, tool, False, {"BOT_TOKEN"}) is not None) == expected


def test_a_verdict_is_small_keeps_the_fatal_finding_and_hides_secrets(tmp_path):
    rows = "".join(f"- insert: [{{id: p{n}, name: {'m' * 300}}}]\n" for n in range(300))
    write(tmp_path / "cordis.patch.yml", rows)
    launch = Launch(Command((sys.executable,), "web"), str(tmp_path), {"DSH_HOME": "."})
    plan = Plan(launch, Scanner().scan(launch), None, 2, 0, Patience())
    findings = [Finding(f"p{n}", "warning", "error", "apply", 1, "错" * 8000) for n in range(299)]
    findings.append(Finding("p299", "fatal", "crash", "smoke", 1, "with my-own-value"))
    verdict = report.verdict(plan, findings, {}, TrialResult(), ["my-own-value"], 0)
    assert len(msgspec.json.encode(verdict)) < 130_000
    assert (verdict.outcome, verdict.findings[0].message) == ("fatal", "with [redacted]")
    assert verdict.omitted == 600 - len(verdict.findings) - len(verdict.plugins)
