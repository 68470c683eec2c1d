"""Putting a verdict together, small and free of secrets."""

import json
import time
from collections.abc import Collection, Iterable
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from dsh_rebound.base.redact import redact
from dsh_rebound.protocol.verdict import (
    Finding,
    Outcome,
    PluginReport,
    RoundReport,
    Stage,
    Verdict,
)
from dsh_rebound.rehearsal.changes.inputs import Inputs
from dsh_rebound.rehearsal.trials.judge import TrialResult
from dsh_rebound.rehearsal.trials.plan import Plan

T = TypeVar("T")

_STAGES: list[Stage] = ["import", "shape", "apply", "smoke", "dispose", "exit"]
_LONGEST_MESSAGE = 1500
_BYTES_PER_LIST = 60_000


def _json_size(item: object) -> int:
    text = json.dumps(msgspec.to_builtins(item), ensure_ascii=False)
    return len(text.encode(errors="backslashreplace"))  # A path may not be UTF-8.


def _within_size(items: list[T]) -> list[T]:
    room = _BYTES_PER_LIST
    for index, item in enumerate(items):
        room -= _json_size(item)
        if room < 0:
            return items[:index]
    return items


def outcome(findings: Iterable[Finding]) -> Outcome:
    severities = {finding.severity for finding in findings}
    return "fatal" if "fatal" in severities else "warning" if severities else "ok"


def _rounds(plugin: str, findings: list[Finding], result: TrialResult) -> list[RoundReport]:
    active = {number for name, number in result.active if name == plugin}
    reports = []
    for number in range(1, max((*active, *(each.round for each in findings)), default=0) + 1):
        stages = _STAGES if number == 1 else _STAGES[2:]  # A module is imported only once.
        failed = list(dict.fromkeys(each.stage for each in findings if each.round == number))
        if number not in active and failed:
            reached = stages[: stages.index(failed[0])] if failed[0] in stages else []
        elif number < result.round or number not in active:
            reached = stages[:-1]
        else:
            reached = stages[: stages.index(result.stage) + (not result.deaths)]
        passed = [stage for stage in reached if stage not in failed]
        reports.append(RoundReport(number, passed, failed))
    return reports


def verdict(
    plan: Plan,
    findings: list[Finding],
    notes: dict[str, str],
    result: TrialResult,
    secrets: list[str],
    began: float,
) -> Verdict:
    first: dict[object, Finding] = {}
    for each in sorted(findings, key=lambda each: each.severity != "fatal"):
        message = redact(each.message, secrets)[:_LONGEST_MESSAGE]
        file = each.file and redact(each.file, secrets)
        key = (each.plugin, each.kind, each.stage, message.partition("\n")[0])
        first.setdefault(key, replace(each, message=message, file=file))
    plugins = []
    for name, plugin in plan.plugins.items():
        own = [each for each in findings if each.plugin == name]
        rounds, note = _rounds(name, own, result), notes.get(name)
        if not rounds and not note:
            note = "The boot ended first." if result.deaths else "It is switched off."
        status = outcome(own) if own or not note else "skipped"
        plugins.append(PluginReport(name, plugin.module, status, rounds, note))
    plugins.sort(key=lambda each: each.outcome == "ok")
    kept, reports = _within_size(list(first.values())), _within_size(plugins)
    omitted = len(first) + len(plugins) - len(kept) - len(reports)
    now = time.time()
    seconds = round(now - began, 3)
    return Verdict(outcome(findings), kept, reports, now, seconds, plan.tool is not None, omitted)


def refusal(inputs: Inputs, began: float) -> Verdict:
    """The verdict on a profile with files that we can't or won't read. Nothing was booted."""
    bundles = {path: name for name, paths in inputs.profile.bundles.items() for path in paths}
    findings = [
        Finding(bundles.get(path), "fatal", "bad_config", "config", 1, reason)
        for path, reason in inputs.refused.items()
    ]
    now = time.time()
    return Verdict("fatal", _within_size(findings), [], now, round(now - began, 3))


def only_for(whole: Verdict, plugins: Collection[str]) -> Verdict:
    """The part that concerns these plugins, with whatever kept them from being checked."""
    reports = [each for each in whole.plugins if each.plugin in plugins]
    others = {each.plugin for each in whole.plugins} - set(plugins)
    findings = [
        each
        for each in whole.findings
        if each.plugin in plugins
        or each.plugin is None
        or (each.severity == "fatal" and each.plugin not in others)
    ]
    return replace(whole, outcome=outcome(findings), findings=findings, plugins=reports)


def after_good_boot(whole: Verdict) -> Verdict:
    """The verdict after a real boot has survived the same inputs: nothing is fatal any more."""
    findings = [replace(each, severity="warning", preexisting=True) for each in whole.findings]
    plugins = [replace(p, outcome="warning") if p.outcome == "fatal" else p for p in whole.plugins]
    return replace(whole, outcome=outcome(findings), findings=findings, plugins=plugins)
