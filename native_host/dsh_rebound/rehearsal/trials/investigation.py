"""A whole rehearsal: one boot for a healthy profile, and one more for each plugin that ends it."""

import os
import threading
import time
from bisect import bisect_left
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.base.redact import redact
from dsh_rebound.dsh.profile import credentials
from dsh_rebound.dsh.profile.layout import Layout
from dsh_rebound.protocol.verdict import Finding, Verdict
from dsh_rebound.rehearsal.changes.inputs import PROGRAM, Fingerprint
from dsh_rebound.rehearsal.trials import judge, report, sandbox_false_positives, trial
from dsh_rebound.rehearsal.trials.judge import TrialResult
from dsh_rebound.rehearsal.trials.plan import Plan

_MOST_PASSES = 8


class Investigation:
    def __init__(
        self,
        plan: Plan,
        baseline: Fingerprint | None,
        good_config: dict[Path, str | None] | None,
        cancelled: threading.Event,
    ) -> None:
        self.loaded: list[str] = []
        """Files of the plugins' dependencies that were in fact loaded."""
        self._plan = plan
        self._baseline, self._good_config = baseline, good_config
        self._cancelled = cancelled
        self._withheld = credentials.withheld_names(plan.launch)
        self._findings: list[Finding] = []
        self._notes = dict.fromkeys(plan.off, "It is exempt from rehearsals.")

    def run(self) -> Verdict:
        began, plan = time.time(), self._plan
        if plan.inputs.refused:
            return report.refusal(plan.inputs, began)
        secrets = credentials.known_secrets(plan.launch)
        try:
            result = self._passes()
        except ReboundError as error:
            raise ReboundError(error.code, redact(error.message, secrets)) from None
        return report.verdict(plan, self._findings, self._notes, result, secrets, began)

    def _passes(self) -> TrialResult:
        plan = self._plan
        for _ in range(_MOST_PASSES):
            result = self._boot(plan)
            deaths = self._explain(plan, result)
            for death in deaths:
                self._record(death, plan, result)
            culprits = {death.plugin for death in deaths if death.plugin in plan.plugins} - plan.off
            if not culprits:
                break
            for fault in result.faults:  # The next boot leaves these plugins out.
                if fault.plugin in culprits:
                    self._record(fault, plan, result)
            plan = replace(plan, off=plan.off | set(map(str, culprits)))
        else:
            text = f"{_MOST_PASSES} trial boots in a row were cut short. The rest went unchecked."
            self._findings.append(Finding(None, "warning", "inconclusive", "apply", 1, text))
        # Missing services go last, when it is known whether their providers were skipped.
        for fault in sorted(result.faults, key=lambda fault: fault.kind == "missing_service"):
            self._record(fault, plan, result)
        return result

    def _boot(self, plan: Plan) -> TrialResult:
        result = judge.read(plan, trial.boot(plan, self._cancelled))
        near = [Layout(plan.launch).home]
        near += [
            p.root or p.files[0].parent for p in plan.inputs.profile.plugins.values() if p.files
        ]
        prefixes = tuple(f"{folder}{os.sep}" for folder in near)
        named = [each.file for each in (*result.faults, *result.deaths) if each.file]
        self.loaded += [
            path
            for path in (*named, *result.loaded)
            if path.startswith(prefixes) and "@deepseek-ai" not in path and Path(path).is_file()
        ]
        return result

    def _explain(self, plan: Plan, result: TrialResult) -> list[Finding]:
        """What ended the boot. If no plugin is named, more boots find one by bisection."""
        if not result.deaths:
            return []
        if not result.booting and result.deaths[0].kind in ("crash", "exit"):
            # A crash caused by the reload is a warning, but one that only comes late is fatal.
            # A longer run with no reload tells them apart.
            longer = replace(plan, rounds=1, smoke_ms=int(result.seconds_up * 1500) + 500)
            again = self._boot(longer)
            if again.deaths and again.booting:
                plan, result = longer, again
        if result.explained:
            return result.deaths
        suspects = [name for name in plan.plugins if name not in plan.off]

        def dies_with(count: int) -> bool:
            found = self._boot(replace(plan, off=plan.off | set(suspects[count:])))
            return bool(found.deaths) and (found.booting or not result.booting)

        death = result.deaths[0]
        if count := bisect_left(range(len(suspects)), True, key=dies_with):
            plugin = plan.plugins[suspects[count - 1]]
            file = death.file or next(map(str, plugin.files), None)
            return [replace(death, plugin=plugin.id, file=file)]
        if death.kind != "bad_config":  # It fails with no plugin at all, and DSH does not say why.
            return [replace(death, severity="warning", kind="inconclusive")]
        return [death]

    def _provider(self, finding: Finding, plan: Plan) -> str | None:
        """A plugin left out of this boot whose code names the service that is waited for."""
        services = finding.message.rpartition(": ")[2].split(", ")
        for name in (*plan.off, *self._notes):
            for path in plan.inputs.owned.get(name, [])[:50]:
                with suppress(OSError):
                    code = Path(path).read_text(encoding="utf-8", errors="replace")
                    if any(f"{q}{each}{q}" in code for each in services for q in "'\"`"):
                        return name
        return None

    def _record(self, finding: Finding, plan: Plan, result: TrialResult) -> None:
        name, online = finding.plugin, finding.plugin in result.online
        note = sandbox_false_positives.sandbox_cause(finding, plan.tool, online, self._withheld)
        if finding.kind == "missing_service" and (provider := self._provider(finding, plan)):
            note = f"It needs {provider}, which could not be rehearsed."
        if note and name in plan.plugins:
            self._notes.setdefault(str(name), note)
            return
        if note and finding.severity == "warning":
            return
        if note or sandbox_false_positives.may_need_network(finding, online):
            note = note or "It had tried the network, which a rehearsal does not have."
            finding = replace(finding, severity="warning", message=f"{note}\n{finding.message}")
        # A service can go missing through any other change.
        same = self._unchanged(None if finding.kind == "missing_service" else name)
        if same and (finding.severity == "warning" or self._recurs(finding, plan)):
            finding = replace(finding, severity="warning", preexisting=True)
        self._findings.append(finding)

    def _unchanged(self, plugin: str | None) -> bool:
        """Whether the plugin, and DSH around it, are as they were at the last good boot."""
        inputs, then = self._plan.inputs, self._baseline
        if then is None or inputs.dependency_change[0] >= then.at:
            return False
        now = inputs.fingerprint
        context = (PROGRAM, *map(str, Layout(self._plan.launch).env_files))
        if any(now.files.get(name) != then.files.get(name) for name in context):
            return False
        if plugin not in now.plugins:
            return self._plan.candidate is None and inputs.matches(then)
        return now.plugins[str(plugin)] == then.plugins.get(str(plugin))

    def _recurs(self, finding: Finding, plan: Plan) -> bool:
        """An unchanged plugin can be broken by a change next to it, so try without the changes."""
        if self._baseline and plan.inputs.matches(self._baseline) and plan.candidate is None:
            return True
        changed = {name for name in plan.plugins if not self._unchanged(name)}
        control = self._boot(replace(plan, off=plan.off | changed, config=self._good_config))
        return any(
            each.plugin in (finding.plugin, None) and each.kind == finding.kind
            for each in (*control.deaths, *control.faults)
        )
