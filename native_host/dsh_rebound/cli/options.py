"""The application and the options that its commands share.

It is built on click: typer takes longer to import than `status` takes to run.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from dsh_rebound import __version__

F = TypeVar("F", bound=Callable[..., Any])


@click.group()
@click.version_option(__version__, message="%(version)s")
def app() -> None:
    """Restart DeepSeek Harness and lose nothing."""


def flag(name: str, explanation: str) -> Callable[[F], F]:
    return click.option(name, is_flag=True, help=explanation)


def command(function: Callable[..., None]) -> click.Command:
    as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
    return app.command()(as_json(function))


def instance_command(function: Callable[..., None]) -> click.Command:
    explanation = "DSH's URL, with or without its ?token=. Optional with one instance."
    return command(click.option("--url", default="", help=explanation)(function))


now_flag = flag("--now", "Don't wait for running turns.")
session_argument = click.argument("session", default="")
