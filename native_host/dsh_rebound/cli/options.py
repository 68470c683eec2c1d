"""The application and the options that its commands share."""

from typing import Annotated

import typer

app = typer.Typer(
    help="Restart DeepSeek Harness and lose nothing.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)

Url = Annotated[
    str, typer.Option(help="DSH's URL, with or without its ?token=. Optional with one instance.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Now = Annotated[bool, typer.Option("--now", help="Don't wait for running turns.")]
Session = Annotated[str, typer.Argument(help="A session ID. Default: all.")]
