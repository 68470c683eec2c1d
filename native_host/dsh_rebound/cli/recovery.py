"""Commands for conversations that wait and for a DSH that is broken."""

import time
from collections.abc import Iterator
from pathlib import Path

import click
import msgspec

from dsh_rebound import client
from dsh_rebound.base.errors import ReboundError
from dsh_rebound.cli import output
from dsh_rebound.cli.options import flag, instance_command, session_argument
from dsh_rebound.protocol import requests
from dsh_rebound.protocol.verdict import Verdict
from dsh_rebound.protocol.views import HistoryPage, LogPage, Report

_FOLLOW_SECONDS = 0.3


@instance_command
@session_argument
@flag("--dismiss", "Forget them instead.")
def resume(session: str, url: str, dismiss: bool, as_json: bool) -> None:
    """Resume a conversation that is held or scheduled. With no SESSION: all, and end any pause."""
    done = client.ask(requests.Resume(url=url, session=session, dismiss=dismiss, everything=True))
    word, sessions = "dismissed" if dismiss else "resumed", done["sessions"]
    line = f"{word.capitalize()} {len(sessions)}. {done['message']}".strip()
    output.show(as_json, {word: sessions, "message": done["message"]}, [line])


@instance_command
@session_argument
@click.option("--minutes", type=click.FloatRange(0.01, 525_600), help="Default: until `resume`.")
@flag("--off", "End the pause, resuming nothing.")
def pause(session: str, url: str, minutes: float | None, off: bool, as_json: bool) -> None:
    """Stop continuing conversations automatically."""
    request = requests.Pause(url=url, session=session, seconds=minutes and minutes * 60, off=off)
    done = client.ask(request)
    output.show(as_json, done, [done["message"] or ("No longer paused." if off else "Paused.")])


@instance_command
@click.argument("plugin", required=False)
def check(plugin: str | None, url: str, as_json: bool) -> None:
    """Try your plugins on a scratch copy of DSH.

    PLUGIN is an ID, a package or a path. Without it, all are checked.
    """
    if plugin and set(plugin) & set("./\\") and Path(plugin).exists():
        plugin = str(Path(plugin).resolve())  # the keeper has another current folder
    verdict = msgspec.convert(client.ask(requests.Check(url=url, plugin=plugin)), Verdict)
    if verdict.outcome == "fatal":
        error = ReboundError("rehearsal_failed", "DSH would not come back from a restart.")
        raise output.Failed(error, verdict, output.verdict_lines(verdict))
    output.show(as_json, verdict, output.verdict_lines(verdict))


@instance_command
@flag("--show", "Only show the difference.")
@flag("--undo", "Bring your edits back.")
@flag("--leave-safe-mode", "Switch on what `start --safe` switched off.")
def rollback(url: str, show: bool, undo: bool, leave_safe_mode: bool, as_json: bool) -> None:
    """Go back to the last profile config that booted. Your edits are kept for --undo."""
    request, diff = requests.Repair(url=url), ""
    if undo or leave_safe_mode:
        request.how = "undo-rollback" if undo else "leave-safe-mode"
    else:
        preview = msgspec.convert(client.ask(requests.Explain(url=url)), Report).rollback
        diff = preview.diff if preview else ""
        if not as_json:
            output.print_lines(diff.splitlines())
    message = "Nothing was changed." if show else client.ask(request)["message"]
    output.show(as_json, {"diff": diff, "message": message}, [message])


def _pages(url: str, cursor: int | None, *, follow: bool) -> Iterator[LogPage]:
    while True:
        page = msgspec.convert(client.ask(requests.Logs(url=url, cursor=cursor)), LogPage)
        yield page
        cursor = page.cursor
        if not page.more:
            if not follow:
                return
            time.sleep(_FOLLOW_SECONDS)


@instance_command
@click.option("--follow", "-f", is_flag=True, help="Keep printing.")
def logs(url: str, follow: bool, as_json: bool) -> None:
    """Print DSH's output, with secrets removed."""
    if follow and as_json:
        raise click.UsageError("--json prints one object, so it can't follow.")
    pages = _pages(url, None if follow else 0, follow=follow)
    if as_json:
        whole = list(pages)
        lines = "".join(page.text for page in whole).splitlines()
        output.show(True, {"source": whole[0].source, "lines": lines}, ())
        return
    for index, page in enumerate(pages):
        if not index and not page.source:
            output.print_lines(["No log: DSH writes to the terminal that it was started in."])
        output.print_lines(page.text.splitlines())


@instance_command
def history(url: str, as_json: bool) -> None:
    """List past restarts and recovery decisions."""
    whole = HistoryPage([], True, [])
    while whole.more:
        request = requests.History(url=url, skip=len(whole.entries))
        page = msgspec.convert(client.ask(request), HistoryPage)
        whole = HistoryPage(
            whole.entries + page.entries, page.more, whole.decisions + page.decisions
        )
    timed = [(entry.began, output.history_line(entry)) for entry in whole.entries]
    timed += [(decision.at, output.decision_line(decision)) for decision in whole.decisions]
    lines = [line for _, line in sorted(timed)] or ["Nothing has happened yet."]
    output.show(as_json, {"entries": whole.entries, "decisions": whole.decisions}, lines)
