"""Commands that set dsh-rebound up. Each imports what it needs, so that `status` stays quick."""

import sys
from pathlib import Path

import click
import msgspec

from dsh_rebound import client
from dsh_rebound.base.errors import ReboundError
from dsh_rebound.cli import output
from dsh_rebound.cli.options import command, flag
from dsh_rebound.protocol import requests
from dsh_rebound.protocol.views import SettingsView

_FOLDER = click.Path(file_okay=False, path_type=Path)


@command
@click.option("--browser-dir", type=_FOLDER, help="Only for this user-data folder.")
@click.option("--dsh-home", type=_FOLDER, help="The DSH home to add the bridge to.")
@flag("--no-bridge", "Leave DSH as it is.")
def install(
    browser_dir: Path | None, dsh_home: Path | None, no_bridge: bool, as_json: bool
) -> None:
    """Set up the browsers' host, the extension and the bridge."""
    from dsh_rebound.install import steps

    done = steps.install(browser_dir, dsh_home, bridge=not no_bridge)
    lines = [
        f"The host answers, and is registered with: {', '.join(done.browsers) or 'no browser'}."
    ]
    lines += [f"The bridge is in {home}." for home in done.bridge_homes]
    lines += [*done.notes, "", "One step is left: load the extension."]
    if done.browsers != ["Firefox"]:
        lines += [
            '  Chrome and its kin: open chrome://extensions, turn on "Developer mode",',
            f'    choose "Load unpacked" and pick {done.extension_dir}',
            "    To see its toolbar button, pin it in the Extensions menu.",
        ]
    if "Firefox" in done.browsers:
        lines += [
            '  Firefox: open about:debugging#/runtime/this-firefox, choose "Load Temporary Add-on"',
            f"    and pick {Path(done.extension_dir, 'manifest.json')}",
        ]
    keys = "Cmd+Shift+G" if sys.platform == "darwin" else "Ctrl+L"
    lines.append(f"  The folder is hidden: in the file dialog, press {keys} and paste the path.")
    output.show(as_json, done, lines)


@command
def uninstall(as_json: bool) -> None:
    """Undo `install`. Settings and history stay."""
    from dsh_rebound.install import steps

    removed = steps.uninstall()
    lines = [f"Removed {what}" for what in removed]
    output.show(as_json, {"removed": removed}, [*lines, "Remove the extension in your browser."])


@command
def doctor(as_json: bool) -> None:
    """Check every link from the browser to DSH, and say the fix."""
    from dsh_rebound.install.doctor import examine

    checks = examine()
    lines = [f"{check.status:8}{check.name}: {check.message}" for check in checks]
    if failed := [check for check in checks if check.status == "failed"]:
        error = ReboundError("install_failed", f"{failed[0].name}: {failed[0].message}")
        raise output.Failed(error, {"checks": checks}, lines)
    output.show(as_json, {"checks": checks}, lines)


@command
@click.argument("key", default="")
@click.argument("value", required=False)
@flag("--reset", "Go back to its default.")
def config(key: str, value: str | None, reset: bool, as_json: bool) -> None:
    """Show or change settings.

    KEY is a name such as recovery.policy.
    """
    request = requests.Config()
    if reset:
        request.changes = {key: None}
    elif value is not None:
        request.typed = {key: value}
    view = msgspec.convert(client.ask(request), SettingsView)
    if view.problem:
        message = f"{view.problem.message} The last good settings stay in force. Fix {view.path}."
        raise ReboundError(view.problem.code, message)
    values = {k: v for k, v in view.values.items() if key in ("", k, k.partition(".")[0])}
    if not values:
        raise ReboundError(
            "bad_settings", f"{key} is not a setting. `dsh-rebound config` lists them."
        )
    lines = [f"{name} = {msgspec.json.encode(value).decode()}" for name, value in values.items()]
    output.show(
        as_json, {"path": view.path, "values": values}, lines if key else [f"# {view.path}", *lines]
    )


@command
@flag("--no-browser", "Stay in the terminal.")
def demo(no_browser: bool, as_json: bool) -> None:
    """Try it on a throwaway DSH with a scripted model."""
    try:
        from dsh_rebound.demo.tour import run
    except ModuleNotFoundError as error:
        message = "The demo needs the `demo` extra. In a checkout, run `uv run dsh-rebound demo`."
        raise ReboundError("not_found", message) from error

    result = run(
        (lambda _: None) if as_json else lambda line: output.print_lines([line]),
        browser=not (no_browser or as_json),
    )
    output.show(as_json, result, ())
