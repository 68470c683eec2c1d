"""The tools that agents get. `native_host/bridge/generated.js` is generated from this."""

from typing import Annotated, Any, NamedTuple, TypeVar

import msgspec
from msgspec import Meta

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.protocol.requests import PROMPT_LIMIT

_Text = Annotated[str, Meta(pattern=r"\S")]


class NoArguments(msgspec.Struct, forbid_unknown_fields=True):
    pass


class Shutdown(NoArguments):
    reason: Annotated[
        _Text, Meta(description="Why, in a sentence. The person who approves reads it.")
    ] = ""
    force: Annotated[bool, Meta(description="Go ahead although other conversations are busy.")] = (
        False
    )


class Restart(Shutdown):
    continue_prompt: Annotated[
        _Text,
        Meta(description="A note that wakes you after the restart. Without it you stay stopped."),
    ] = ""
    wait_ms: Annotated[
        Annotated[int, Meta(ge=0, le=86_400_000)] | None,
        Meta(description="The longest wait for running turns before they are interrupted."),
    ] = None


class Check(NoArguments):
    plugin: Annotated[
        _Text | None, Meta(description="The ID, package name or path of one plugin. Default: all.")
    ] = None
    source: Annotated[
        _Text | None, Meta(description="The source text of a plugin that is not installed.")
    ] = None
    rounds: Annotated[
        Annotated[int, Meta(ge=1, le=4)] | None, Meta(description="How often to load and dispose.")
    ] = None
    smoke_ms: Annotated[
        Annotated[int, Meta(ge=0, le=60_000)] | None,
        Meta(description="How long to let the plugins run in each round."),
    ] = None


class Tool(NamedTuple):
    arguments: type[NoArguments]
    description: str


TOOLS = {
    "dsh_restart": Tool(
        Restart,
        "Restart DSH, the program that you run in, for example to load a changed plugin or "
        "setting. Returns at once; the restart follows the end of your turn and may need a person "
        "to approve it. End your turn after this call.",
    ),
    "dsh_shutdown": Tool(
        Shutdown,
        "Stop DSH when your turn ends. A person may have to approve, and must start it again.",
    ),
    "dsh_restart_cancel": Tool(NoArguments, "Withdraw your request to restart or stop DSH."),
    "dsh_restart_status": Tool(
        NoArguments,
        "Show DSH's state, any waiting request, the last restart, and faults found in plugins.",
    ),
    "dsh_plugin_check": Tool(
        Check,
        "Boot a confined scratch copy of DSH and report which plugins fail and where. "
        "Use it before a restart.",
    ),
}

T = TypeVar("T", bound=NoArguments)


def read_arguments(arguments: Any, kind: type[T]) -> T:
    """Validate what a model passed to a tool. The error tells it what to correct."""
    try:
        value = msgspec.convert({} if arguments is None else arguments, kind)
    except msgspec.ValidationError as error:
        cause = str(error).replace("`str` matching regex '\\\\S'", "text that is not empty")
        raise ReboundError("usage", f"Bad argument: {cause[:300]}.") from error
    for name in ("reason", "continue_prompt", "plugin"):
        if len((getattr(value, name, None) or "").encode()) > PROMPT_LIMIT:
            raise ReboundError("too_large", f"Bad argument: `{name}` is over the limit of 64 KiB.")
    return value
