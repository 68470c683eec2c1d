"""Commands that show, restart, stop and start DSH."""

import os
import sys

import click
import msgspec

from dsh_rebound import client
from dsh_rebound.base.errors import ReboundError
from dsh_rebound.base.redact import as_unicode, printable
from dsh_rebound.cli import output
from dsh_rebound.cli.options import flag, instance_command, now_flag
from dsh_rebound.cli.progress import Progress
from dsh_rebound.protocol import requests
from dsh_rebound.protocol.views import Outcome, Overview


@instance_command
def status(url: str, as_json: bool) -> None:
    """Show each instance, its mechanism and the evidence for it."""
    overview = msgspec.convert(client.ask(requests.Status(url=url)), Overview)
    if not overview.instances:
        raise ReboundError("not_running", "No DSH was found. Start `dsh web`, or pass --url.")
    running = [view for view in overview.instances if view.state not in ("stopped", "failed")]
    likely, problem = running or overview.instances, overview.settings_problem
    only = msgspec.to_builtins(likely[0]) if len(likely) == 1 else {}
    fields = dict.fromkeys(("boot_id", "pid", "mechanism", "pending")) | only
    lines = [line for view in overview.instances for line in output.instance_lines(view)]
    output.show(
        as_json,
        fields | {"instances": overview.instances, "settings_problem": problem},
        [*lines, *([f"Settings: {problem.message}"] if problem else [])],
    )


def _show_result(result: object, as_json: bool) -> None:
    if isinstance(result, dict) and "began" not in result:  # an agent's request
        output.show(as_json, result, [result["message"]])
        return
    outcome = msgspec.convert(result, Outcome)
    if outcome.error:
        raise output.Failed(outcome.error.error(), outcome, output.outcome_lines(outcome))
    output.show(as_json, outcome, output.outcome_lines(outcome))


def _run_job(request: requests.Restart | requests.Stop | requests.Start, as_json: bool) -> None:
    request.job = os.urandom(16).hex()
    try:
        result = client.ask(request, None if as_json else Progress(request.job))
    except ReboundError as error:
        if error.code != "busy":
            raise
        raise _follow_running_job(error, request, as_json) from None
    _show_result(result, as_json)


def _boot(request: requests.Restart | requests.Start, as_json: bool) -> None:
    """Offer this shell's variables, and say which are missing before DSH is started."""
    request.environment = {k: v for k, v in os.environ.items() if as_unicode(k + v) == k + v}
    request.require_variables = True
    try:
        _run_job(request, as_json)
    except ReboundError as error:
        if error.code != "variables_missing":
            raise
        print(printable(error.message), file=sys.stderr, flush=True)
        at_terminal = not as_json and all(os.isatty(stream) for stream in (0, 1, 2))
        if at_terminal and not click.confirm("Start without them?", default=True, err=True):
            raise ReboundError("cancelled", "DSH was not started.") from None
        request.require_variables = False
        _run_job(request, as_json)


def _follow_running_job(
    busy: ReboundError, request: requests.AboutInstance, as_json: bool
) -> ReboundError:
    if not as_json:
        output.print_lines([f"{busy.message} Following it."])
    try:
        if getattr(request, "now", False):
            client.ask(requests.Hurry(url=request.url))
    except ReboundError:
        pass  # it has just ended, or an agent asked
    result = client.ask(requests.Follow(url=request.url), None if as_json else Progress(None))
    other = msgspec.convert(result, Outcome | None)
    return output.Failed(busy, {"followed": other}, [output.history_line(other)] if other else [])


@instance_command
@now_flag
@flag("--skip-check", "Don't rehearse.")
def restart(url: str, now: bool, skip_check: bool, as_json: bool) -> None:
    """Restart DSH and resume its conversations. Returns when that is done."""
    _boot(requests.Restart(url=url, now=now, skip_check=skip_check), as_json)


@instance_command
@now_flag
def stop(url: str, now: bool, as_json: bool) -> None:
    """Stop DSH through its owner, so that it stays stopped."""
    _run_job(requests.Stop(url=url, now=now), as_json)


@instance_command
@flag("--safe", "Without the plugins to blame.")
def start(url: str, safe: bool, as_json: bool) -> None:
    """Start a DSH that has stopped or crashed."""
    _boot(requests.Start(url=url, safe=safe), as_json)


@instance_command
def cancel(url: str, as_json: bool) -> None:
    """Cancel a restart that still waits."""
    output.show(as_json, client.ask(requests.Cancel(url=url)), ["Cancelled."])


@instance_command
def approve(url: str, as_json: bool) -> None:
    """Approve an agent's request. `status` shows it."""
    output.show(as_json, client.ask(requests.Approve(url=url)), ["Approved."])


@instance_command
def deny(url: str, as_json: bool) -> None:
    """Deny an agent's request."""
    output.show(as_json, client.ask(requests.Deny(url=url)), ["Denied."])
