"""The entry point: exit codes and errors."""

import io
import os
import sys
from typing import Annotated

import typer

from dsh_rebound import __version__
from dsh_rebound.cli import lifecycle, output, recovery, setup
from dsh_rebound.cli.options import app
from dsh_rebound.errors import ReboundError

__all__ = ["lifecycle", "main", "recovery", "setup"]  # importing a module adds its commands


@app.callback(invoke_without_command=True)
def _version(
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    if version:
        print(__version__)
        raise typer.Exit


def main() -> int:
    as_json = "--json" in sys.argv
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        return int(app(standalone_mode=False) or 0)
    except ReboundError as error:
        output.show_error(as_json, error)
        return 2 if error.code in ("usage", "bad_url") else 1
    except typer.TyperException as error:
        if message := error.format_message():
            output.show_error(as_json, ReboundError("usage", f"{message} See --help."))
        return 2
    except BrokenPipeError:
        os._exit(1)
    except (OSError, UnicodeError) as error:
        output.show_error(
            as_json, ReboundError("disk" if isinstance(error, OSError) else "usage", f"{error}.")
        )
        return 1
    except (typer.Abort, KeyboardInterrupt):
        return 130
