"""Turning the events and output of one trial boot into findings."""

import re

import msgspec

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.dsh.process import boot_output
from dsh_rebound.dsh.profile import blame
from dsh_rebound.dsh.profile.layout import Layout
from dsh_rebound.protocol.verdict import Finding, Kind, Severity, Stage
from dsh_rebound.rehearsal.trials.events import Event
from dsh_rebound.rehearsal.trials.plan import Plan
from dsh_rebound.rehearsal.trials.probe_reader import Run

_HANDLES = {
    "FSEVENTWRAP": "a file watcher",
    "PIPESERVERWRAP": "a server",
    "PROCESSWRAP": "a child process",
    "STATWATCHER": "a file watcher",
    "TCPSERVERWRAP": "a server",
    "Timeout": "a timer",
    "WORKER": "a worker thread",
}
_KINDS: list[tuple[re.Pattern[str], Kind]] = [
    (re.compile(r"MODULE_NOT_FOUND|ERR_UNSUPPORTED_DIR_IMPORT"), "missing_module"),
    (re.compile(r"^SyntaxError\b", re.MULTILINE), "syntax"),
]


class TrialResult(msgspec.Struct):
    faults: list[Finding] = []
    """The failures that DSH survived."""
    deaths: list[Finding] = []
    """The failures that ended DSH. They are fatal only in the first round's boot or smoke run."""
    explained: bool = True
    """False if DSH ended and nothing points to a plugin."""
    active: set[tuple[str, int]] = set()
    online: set[str] = set()
    loaded: list[str] = []
    round: int = 1
    stage: Stage = "apply"
    """With `round`, how far the trial got."""
    seconds_up: float = 0

    @property
    def booting(self) -> bool:
        return self.round == 1 and self.stage in ("apply", "smoke")


def _finding(
    plan: Plan, plugin: str | None, severity: Severity, kind: Kind, stage: Stage, at: int, text: str
) -> Finding:
    file, line = blame.location(text, plan.plugins.get(plugin or ""))
    if file is None and (rows := plan.inputs.profile.rows.get(plugin or "")):
        file = str(rows[-1][0])
    return Finding(
        plugin, severity, kind, stage, at, blame.without_foreign_frames(text), file, line
    )


def _fault(plan: Plan, event: Event, at: int) -> Finding | None:
    kind, stage, text = event.kind, event.stage, event.text
    users_own = event.plugin in plan.plugins or event.plugin in plan.inputs.profile.rows
    if not users_own and kind != "missing_service":
        return None  # One of DSH's own plugins, which the user has not changed.
    if kind == "leak":
        what = _HANDLES.get(event.items[0], "a socket")
        text = f"It left {what} running after its clean-up.\n" + text.partition("\n")[2]
    elif stage == "import" and kind == "error":
        kind = next((kind for pattern, kind in _KINDS if pattern.search(text)), kind)
    elif text.startswith("ValidationError: invalid config"):
        kind, stage = "bad_config", "shape"
    # DSH survives a broken client bundle, but its page stops at "Failed to load plugins".
    severity: Severity = "fatal" if kind == "client_syntax" else "warning"
    return _finding(plan, event.plugin, severity, kind, stage, at, text)


def _skipped(plan: Plan, problem: boot_output.Problem) -> Finding:
    paths = map(str, plan.inputs.profile.bundles.get(problem.entry or "", ()))
    file = next((path for path in paths if path in problem.text), None)
    kind: Kind = "bad_yaml" if problem.line else "bad_config"
    return Finding(problem.entry, "warning", kind, "config", 1, problem.text, file, problem.line)


def _refusals(plan: Plan, refused: list[boot_output.Problem], result: TrialResult) -> list[Finding]:
    profile = plan.inputs.profile
    for problem in refused:
        if problem.kind == "config":
            file = problem.file or str(Layout(plan.launch).manifest)
            kind: Kind = "bad_yaml" if "YAML" in problem.text else "bad_config"
            return [Finding(None, "fatal", kind, "config", 1, problem.text, file, problem.line)]
        if named := blame.culprits(problem, profile, plan.inputs.owned):
            return [_finding(plan, named[0], "fatal", "bad_config", "apply", 1, problem.text)]
    result.explained = False
    return [_finding(plan, None, "fatal", "bad_config", "apply", 1, refused[0].text)]


def _deaths(
    plan: Plan, run: Run, fatal: list[boot_output.Problem], crash: Event | None, result: TrialResult
) -> list[Finding]:
    severity: Severity = "fatal" if result.booting else "warning"

    def death(plugin: str | None, kind: Kind, text: str, stage: Stage = result.stage) -> Finding:
        result.explained = plugin is not None
        return _finding(plan, plugin, severity, kind, stage, result.round, text)

    if crash is not None:
        # A crash comes from outside `apply`, even if other plugins were still starting.
        stage: Stage = "smoke" if result.stage == "apply" else result.stage
        return [death(crash.plugin, "crash", crash.text, stage)]
    if refused := [problem for problem in fatal if problem.kind != "crash"]:
        return _refusals(plan, refused, result)
    if run.stuck:
        text = "It never finishes starting, so DSH never becomes ready."
        return [
            death(each.plugin, "hang", text, each.stage)
            if "PROCESSWRAP" not in each.holds or not plan.tool
            else Finding(
                each.plugin,
                "warning",
                "inconclusive",
                each.stage,
                result.round,
                "It kept waiting for a program that it started, which may need the network.",
            )
            for each in run.stuck
        ]
    if run.spinning:
        return [death(None, "hang", "It keeps the processor busy and never lets DSH run.")]
    if run.code is None:
        text = f"The trial boot was still in its {result.stage} stage when its time ran out."
        return [Finding(None, "warning", "inconclusive", result.stage, result.round, text)]
    if result.stage == "exit" and run.code == 0:
        return []
    exit_ = next((event for event in run.events if event.type == "exit"), None)
    if exit_ and exit_.plugin:
        text = f"It ended DSH with process.exit({run.code}).\n" + exit_.text.partition("\n")[2]
        # Only a module's top level runs in a frame that has a place but no function.
        importing = result.stage == "apply" and re.search(r"ModuleJob|Module\._compile", text)
        return [death(exit_.plugin, "exit", text, "import" if importing else result.stage)]
    last = fatal[0].text if fatal else "\n".join(run.output.strip().split("\n")[-8:])
    return [death(None, "exit", f"DSH ended with code {run.code}.\n{last}")]


def read(plan: Plan, run: Run) -> TrialResult:
    problems = boot_output.problems(run.output)
    fatal = [problem for problem in problems if problem.fatal]
    unsupported = next((event.text for event in run.events if event.type == "unsupported"), None)
    if (unsupported or not run.events) and not fatal:
        said = (unsupported or run.output).strip()[-600:] or f"it ended with code {run.code}"
        raise ReboundError("cannot_rehearse", f"This DSH could not be put through a trial: {said}")

    # DSH itself ignores some rejections, so its output says which one ended it.
    crash_output = "\n".join(problem.text for problem in fatal if problem.kind == "crash")
    crashes = [event for event in run.events if event.type == "crash"] if crash_output else []
    matching = (event for event in crashes if event.text.partition("\n")[0][:200] in crash_output)
    crash = next(matching, crashes[0] if crashes else None)

    result, crashed = TrialResult(seconds_up=run.seconds_up), False
    for event in run.events:
        crashed = crashed or event is crash
        if event.type == "loaded":
            result.loaded = event.items
        elif crashed:
            continue
        elif event.type == "stage":
            result.round, result.stage = event.round or result.round, event.stage
        elif event.type == "active" and event.plugin:
            result.active.add((event.plugin, result.round))
        elif event.type == "online" and event.plugin:
            result.online.add(event.plugin)
        elif event.type == "fault" and (finding := _fault(plan, event, result.round)):
            result.faults.append(finding)
    result.faults += [_skipped(plan, each) for each in problems if each.kind == "skipped"]
    result.deaths = _deaths(plan, run, fatal, crash, result)
    return result
