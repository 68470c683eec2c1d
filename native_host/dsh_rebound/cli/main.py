"""The entry point: exit codes and errors."""

import io
import os
import sys

import click

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.cli import lifecycle, output, recovery, setup
from dsh_rebound.cli.options import app

__all__ = ["lifecycle", "main", "recovery", "setup"]  # importing a module adds its commands


def main() -> int:
    as_json = "--json" in sys.argv
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        return int(app(prog_name="dsh-rebound", standalone_mode=False) or 0)
    except ReboundError as error:
        output.show_error(as_json, error)
        return 2 if error.code in ("usage", "bad_url") else 1
    except click.ClickException as error:
        if as_json:
            output.show_error(as_json, ReboundError("usage", error.format_message()))
        else:
            error.show()
        return 2
    except BrokenPipeError:
        os._exit(1)
    except (OSError, UnicodeError) as error:
        output.show_error(
            as_json, ReboundError("disk" if isinstance(error, OSError) else "usage", f"{error}.")
        )
        return 1
    except (click.Abort, KeyboardInterrupt):
        return 130
