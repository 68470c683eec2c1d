"""What a command prints: one JSON object, or text with no control characters."""

import sys
import time
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.base.redact import printable
from dsh_rebound.protocol.verdict import Verdict
from dsh_rebound.protocol.views import Decision, InstanceView, Outcome, Work

_OUTCOMES = {
    "continued": "continued",
    "not_continued": "not continued",
    "interrupted": "loop interrupted",
    "not_interrupted": "loop not interrupted",
}


class Failed(ReboundError):
    """A failure that still has fields or lines to show."""

    def __init__(self, error: ReboundError, fields: Any, lines: Iterable[str] = ()) -> None:
        super().__init__(error.code, error.message)
        self.fields, self.lines = msgspec.to_builtins(fields), lines


def print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        print(printable(line), flush=True)


def show(as_json: bool, fields: Any, lines: Iterable[str]) -> None:
    if as_json:
        _print_json({"ok": True} | msgspec.to_builtins(fields))
    else:
        print_lines(lines)


def show_error(as_json: bool, error: ReboundError) -> None:
    fields, lines = (error.fields, error.lines) if isinstance(error, Failed) else ({}, ())
    if as_json:
        _print_json(fields | {"ok": False, "error": {"code": error.code, "message": error.message}})
    else:
        print_lines(lines)
        print(printable(f"Error ({error.code}): {error.message}"), file=sys.stderr)


def _print_json(value: Any) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(value) + b"\n")
    sys.stdout.flush()


def _local_time(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(at))


def one_line(text: str) -> str:
    return " ".join(text.split())


def work_line(work: Work) -> str:
    kind = "background job" if work.kind == "job" else work.kind
    return f"the {kind}: {one_line(work.label)}"


def outcome_lines(outcome: Outcome) -> Iterator[str]:
    if outcome.ok and outcome.mechanism:
        done = {"restart": "Restarted", "stop": "Stopped"}.get(outcome.action, "Started")
        process = f" (process {outcome.pid})" if outcome.pid else ""
        yield f"{done} by {outcome.mechanism} in {outcome.seconds:.1f} s{process}."
    yield from (f"Ended {work_line(work)}" for work in outcome.ended)
    if outcome.resumed:
        yield f"Resumed {len(outcome.resumed)}: {', '.join(outcome.resumed)}"
    if outcome.held:
        yield f"{len(outcome.held)} held back. See `dsh-rebound status`, then `dsh-rebound resume`."
    yield from (note.message for note in outcome.notes)


def history_line(entry: Outcome) -> str:
    result = f"{entry.error.code}: {entry.error.message}" if entry.error else "ok"
    parts = [
        _local_time(entry.began),
        f"{entry.action:7}",
        f"{entry.seconds:5.1f} s",
        entry.by or "",
    ]
    parts += [entry.mechanism or "", f"{len(entry.resumed)} resumed" if entry.resumed else ""]
    return "  ".join(filter(None, [*parts, one_line(result), one_line(entry.reason)]))


def decision_line(decision: Decision) -> str:
    verb = _OUTCOMES[decision.outcome]
    who = one_line(decision.title) or decision.session
    return (
        f"{_local_time(decision.at)}  {who}: {verb} ({decision.reason}) {one_line(decision.detail)}"
    )


def verdict_lines(verdict: Verdict) -> Iterator[str]:
    for report in verdict.plugins:
        yield f"{report.outcome:8}{report.plugin}{f' ({report.note})' if report.note else ''}"
    for finding in verdict.findings:
        yield f"{finding.severity}: {finding.describe()}"
    yield f"Verdict: {verdict.outcome} ({verdict.seconds:.1f} s)"


def _instance_rows(view: InstanceView) -> Iterator[tuple[str, object]]:
    yield "process", view.pid
    yield "boot ID", view.boot_id
    yield "home", view.home
    yield "mechanism", f"{view.mechanism or 'none'}. {view.evidence}"
    yield "bridge", "yes" if view.bridge else "no"
    yield "problem", view.problem and view.problem.message
    if view.job:
        yield "under way", f"{view.job.action}: {', '.join(step.phase for step in view.job.steps)}"
    if request := view.pending:
        yield "request", f"{request.action}, from {request.title or request.session}"
        yield "  reason", request.reason
        yield "  prompt", request.continue_prompt
        expires = _local_time(request.expires)
        yield "  expires", f"{expires}. Run `dsh-rebound approve` or `deny`."
    yield from (("running", f"{session.title} ({session.id})") for session in view.running)
    yield from (("at work", work_line(work)) for work in view.work)
    for held in view.held:
        yield "held", f"{held.title} ({held.id}): {held.reason} {held.detail}"
    for each in view.scheduled:
        yield "continues", f"{each.title} ({each.id}): at {_local_time(each.at)}. {each.detail}"
        yield "", f"Run `dsh-rebound resume {each.id}` to continue now, or add `--dismiss`."
    if names := ", ".join(view.missing_variables):
        verb = "start" if view.state in ("stopped", "failed") else "restart"
        yield "missing", f"{names}. Run `dsh-rebound {verb}` from a shell that has them."
    for pause in view.pauses:
        end = _local_time(pause.until) if pause.until else "resumed"
        yield "paused", f"{pause.session or 'all'}, until {end}"
    yield "safe mode", ", ".join(view.safe_mode)
    if rehearsal := view.rehearsal:
        state = "watching" if rehearsal.watching else rehearsal.unavailable or "not watching"
        yield "rehearsal", state
        yield "  scope", ", ".join(rehearsal.scope)
        yield "  scanned", rehearsal.last_scan and _local_time(rehearsal.last_scan)
        yield "  queue", ", ".join(rehearsal.queue)
        if verdict := rehearsal.verdict:
            yield "  verdict", verdict.outcome
            yield from (
                (f"  {finding.severity}", finding.describe()) for finding in verdict.findings
            )
    yield "last", view.last and history_line(view.last)


def instance_lines(view: InstanceView) -> Iterator[str]:
    yield f"{view.url}  {view.state}"
    yield from (f"  {name:11}{one_line(str(text))}" for name, text in _instance_rows(view) if text)
