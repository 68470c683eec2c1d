"""Commands that set dsh-rebound up. Each imports what it needs, so that `status` stays quick."""

from pathlib import Path
from typing import Annotated

import msgspec
import typer

from dsh_rebound.cli import output
from dsh_rebound.cli.options import Json, app
from dsh_rebound.errors import ReboundError
from dsh_rebound.keeper import client, protocol
from dsh_rebound.keeper.views import SettingsView


@app.command()
def install(
    browser_dir: Annotated[
        Path | None, typer.Option(file_okay=False, help="Only for this user-data folder.")
    ] = None,
    dsh_home: Annotated[
        Path | None, typer.Option(file_okay=False, help="The DSH home to add the bridge to.")
    ] = None,
    no_bridge: Annotated[bool, typer.Option("--no-bridge", help="Leave DSH as it is.")] = False,
    as_json: Json = False,
) -> None:
    """Register the host with your browsers, copy the extension, and add the bridge to DSH."""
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
        ]
    if "Firefox" in done.browsers:
        lines += [
            '  Firefox: open about:debugging#/runtime/this-firefox, choose "Load Temporary Add-on"',
            f"    and pick {Path(done.extension_dir, 'manifest.json')}",
        ]
    output.show(as_json, done, lines)


@app.command()
def uninstall(as_json: Json = False) -> None:
    """Undo `install`. Settings and history stay."""
    from dsh_rebound.install import steps

    removed = steps.uninstall()
    lines = [f"Removed {what}" for what in removed]
    output.show(as_json, {"removed": removed}, [*lines, "Remove the extension in your browser."])


@app.command()
def doctor(as_json: Json = False) -> None:
    """Check every link from the browser to DSH, and say the fix."""
    from dsh_rebound.install.doctor import examine

    checks = examine()
    lines = [f"{check.status:8}{check.name}: {check.message}" for check in checks]
    if failed := [check for check in checks if check.status == "failed"]:
        error = ReboundError("install_failed", f"{failed[0].name}: {failed[0].message}")
        raise output.Failed(error, {"checks": checks}, lines)
    output.show(as_json, {"checks": checks}, lines)


@app.command()
def config(
    key: Annotated[str, typer.Argument(help="Such as recovery.policy. Default: all.")] = "",
    value: Annotated[str | None, typer.Argument(help="Its new value.")] = None,
    reset: Annotated[bool, typer.Option("--reset", help="Go back to its default.")] = False,
    as_json: Json = False,
) -> None:
    """Show or change settings."""
    request = protocol.Config()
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


@app.command()
def demo(
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Stay in the terminal.")] = False,
    as_json: Json = False,
) -> None:
    """Try it on a throwaway DSH with a scripted model."""
    from dsh_rebound.sandbox.demo import run

    result = run(
        (lambda _: None) if as_json else lambda line: output.say([line]),
        browser=not (no_browser or as_json),
    )
    output.show(as_json, result, ())
