"""What rehearsal and recovery tell the CLI and the extension. Times are seconds since the epoch."""

from typing import Literal

import msgspec

Stage = Literal["config", "import", "shape", "apply", "smoke", "dispose", "exit"]
Severity = Literal["fatal", "warning"]
Outcome = Literal["ok", "warning", "fatal"]
Kind = Literal[
    "bad_config",
    "bad_shape",
    "bad_yaml",
    "client_syntax",
    "crash",
    "error",
    "exit",
    "hang",
    "inconclusive",
    "leak",
    "missing_module",
    "missing_service",
    "syntax",
]


class Finding(msgspec.Struct, frozen=True):
    plugin: str | None
    """None when a config file, or nothing that can be named, is at fault."""
    severity: Severity
    kind: Kind
    stage: Stage
    round: int
    message: str
    file: str | None = None
    line: int | None = None
    preexisting: bool = False
    """It was like this at the last good boot, so it blocks nothing."""

    def describe(self) -> str:
        place = f" ({self.file}{f':{self.line}' if self.line else ''})" if self.file else ""
        who = self.plugin or "configuration"
        return f"{who}, {self.stage}, round {self.round}: {self.message}{place}"


class RoundReport(msgspec.Struct, frozen=True):
    round: int
    passed: list[Stage]
    failed: list[Stage]
    """A stage in neither list was not reached."""


class PluginReport(msgspec.Struct, frozen=True):
    plugin: str
    module: str
    outcome: Literal["ok", "warning", "fatal", "skipped"]
    rounds: list[RoundReport]
    note: str | None = None
    """Why it was skipped: it is exempt, switched off, or needs what a rehearsal withholds."""


class Verdict(msgspec.Struct, frozen=True):
    outcome: Outcome
    findings: list[Finding]
    """Fatal ones first."""
    plugins: list[PluginReport]
    at: float
    seconds: float
    confined: bool = True
    omitted: int = 0
    """Findings and reports left out to keep the verdict small."""


class Change(msgspec.Struct, frozen=True):
    plugins: list[str]
    file: str
    at: float


class RehearsalStatus(msgspec.Struct, frozen=True):
    watching: bool
    scope: list[str]
    """The config files and plugins that are looked after."""
    last_scan: float | None
    queue: list[str]
    """What is being rehearsed, then what waits."""
    verdict: Verdict | None
    """The latest one, if nothing has changed since."""
    unavailable: str | None
    """Why only a person can start a rehearsal here."""


class Diagnosis(msgspec.Struct, frozen=True):
    blamed: list[str]
    lines: list[str]
    summary: str
    last_change: Change | None = None


class Rollback(msgspec.Struct, frozen=True):
    diff: str
    """Unified, from the config as it is to the last good one."""
    available: bool
    undo_available: bool
