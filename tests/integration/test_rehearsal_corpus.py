"""Each case of the corpus gets its verdict, and a real boot bears the verdict out."""

import asyncio
import re
import subprocess

import httpx
import pytest

from dsh_rebound.demo.sandbox import until
from dsh_rebound.dsh.process import boot_output
from dsh_rebound.dsh.profile import patch_file
from dsh_rebound.rehearsal.trials.events import Patience
from dsh_rebound.repair.diagnosis import diagnose
from tests.support import corpus
from tests.support.corpus import FATAL, FATAL_CONFIGS, HEALTHY, SURVIVABLE, repairs

pytestmark = pytest.mark.needs("bwrap")


def rehearse(box, **settings):
    rehearser = corpus.rehearser_for(box, **{"smoke_ms": 100} | settings)
    rehearser.patience = Patience(idle_beats=5)
    return asyncio.run(rehearser.check(by_person=False))


def summary(verdict):
    return {f.plugin: (f.severity, f.kind, f.stage, f.line) for f in verdict.findings}


def test_healthy_plugins_pass_every_stage_and_really_run(box):
    corpus.install(box, HEALTHY)
    rows = [{"id": "hmr", "disabled": True}]
    corpus.write(box.home / "cordis.patch.yml", "\ufeff# 注释\r\n- id: x\r\n  disabled: !!js 1 > 2")
    patch_file.add_block(box.home / "cordis.patch.yml", "test", rows)
    verdict = rehearse(box)
    assert (verdict.outcome, verdict.findings) == ("ok", [])
    assert {report.plugin for report in verdict.plugins} == {case.id for case in HEALTHY}
    for report in verdict.plugins:
        assert [each.passed for each in report.rounds] == [
            ["import", "shape", "apply", "smoke", "dispose"],
            ["apply", "smoke", "dispose", "exit"],
        ]

    box.start()
    phases = corpus.phases(box)
    assert {phases[case.id] for case in HEALTHY} == {"active"}
    assert phases["hmr"] is None
    output = box.output.read_text()
    assert "fatal: not really" in output
    assert not any(problem.fatal for problem in boot_output.problems(output))
    assert diagnose(output, corpus.launch_of(box), None).blamed == []


def test_breaks_that_dsh_survives_are_warnings(box):
    mains = corpus.install(box, SURVIVABLE)
    verdict = rehearse(box)
    assert verdict.outcome == "warning"
    assert summary(verdict) == {c.id: ("warning", c.kind, c.stage, c.line) for c in SURVIVABLE}
    found = {finding.plugin: finding for finding in verdict.findings}
    mains["helper-syntax"] = mains["helper-syntax"].with_name("a.mjs")
    assert {name: each.file for name, each in found.items()} == {
        k: str(v) for k, v in mains.items()
    }
    assert "bad {{braces}}" in found["apply-throws"].message

    box.start()
    phases = corpus.phases(box)
    real = {case.id: "active" if phases[case.id] == "active" else "inactive" for case in SURVIVABLE}
    assert real == {case.id: case.real for case in SURVIVABLE}


def test_each_fatal_plugin_is_named_and_the_innocent_one_is_not(box):
    corpus.install(box, [*FATAL, HEALTHY[0]])
    verdict = rehearse(box, rounds=1)
    assert verdict.outcome == "fatal"
    assert summary(verdict) == {
        case.id: ("fatal", case.kind, case.stage, case.line) for case in FATAL
    }
    assert [report.plugin for report in verdict.plugins if report.outcome == "ok"] == ["plain"]


@pytest.mark.parametrize("case", [c for c in FATAL if c.real == "dies"], ids=lambda case: case.id)
def test_a_real_boot_dies_of_it(box, case):
    corpus.install(box, [case, HEALTHY[0]])
    assert corpus.boot_until_death(box).returncode != 0
    diagnosis = diagnose(box.output.read_text(), corpus.launch_of(box), None)
    # Only an error with a stack names its plugin. For the others, the last change has to.
    assert diagnosis.blamed == ([case.id] if case.id == "timer-crash" else [])
    assert case.id != "timer-crash" or "boom" in diagnosis.summary


@pytest.mark.parametrize("case", [c for c in FATAL if c.real == "hangs"], ids=lambda case: case.id)
def test_a_real_boot_never_gets_ready(box, case):
    # The witness runs a second after DSH's server is up, long after a healthy boot's URL.
    witness = (
        "export const inject = ['webServer', 'connection']\n"
        "export function apply() { setTimeout(() => console.log('witness'), 1000) }\n"
    )
    corpus.install(box, [case, corpus.Case("witness", witness)])
    child = box.spawn(box.command)
    until(lambda: "witness" in box.output.read_text() or child.poll() is not None, 120)
    assert not boot_output.became_ready(box.output.read_text())


@pytest.mark.needs("node")
def test_a_real_boot_serves_a_client_bundle_that_does_not_parse(box):
    corpus.install(box, [case for case in FATAL if case.kind == "client_syntax"])
    box.start()
    page = box.http.get(box.url).text
    path = re.search(r'[^"\s]*plugins/[^"\s]*bad-ui[^"\s]*', page)[0].replace("&amp;", "&")
    script = box.http.get(httpx.URL(box.url).join(path)).raise_for_status().content
    checked = subprocess.run(["node", "--check"], input=script, capture_output=True)
    assert b"SyntaxError" in checked.stderr


@pytest.mark.parametrize("name", FATAL_CONFIGS)
def test_a_fatal_config_is_found_and_safe_mode_gets_past_it(box, name):
    file, text, kind, line, plugin = FATAL_CONFIGS[name]
    path = corpus.write(box.home / file, text)
    [finding] = rehearse(box).findings
    assert (finding.severity, finding.kind, finding.plugin) == ("fatal", kind, plugin)
    assert (finding.file, finding.line) == (str(path), line)

    assert corpus.boot_until_death(box).returncode == 1
    diagnosis = diagnose(box.output.read_text(), corpus.launch_of(box), None)
    assert diagnosis.blamed == ([plugin] if plugin else [])
    assert (plugin or path.name) in diagnosis.summary

    rehearser = corpus.rehearser_for(box)
    assert repairs(rehearser).enter_safe_mode(diagnosis.blamed) == [plugin or str(path)]
    box.start()
    repairs(rehearser).leave_safe_mode()
    assert path.read_text() == text
