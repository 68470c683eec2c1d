"""What clients ask of the keeper, and the envelope of its replies. See docs/protocol.md."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.protocol.views import Overview, Problem

VERSION = 1
MESSAGE_LIMIT = 1 << 20
PROMPT_LIMIT = 1 << 16

Name = Annotated[str, Meta(max_length=200)]


class _Op(msgspec.Struct, tag_field="op", tag=str.lower, kw_only=True):
    v: int = VERSION
    id: int = 0


class Watch(_Op):
    """Get an `Overview` now and at every change."""

    language: Name = ""


class Config(_Op):
    changes: dict[str, Any] = {}
    typed: dict[str, str] = {}
    """Changes as they were typed on a command line."""


class Retire(_Op):
    """Leave as soon as no restart is under way and no stopped DSH's variables would be lost."""

    forget_variables: bool = False


class AboutInstance(_Op, kw_only=True):
    url: str = ""
    cookies: dict[str, str] = {}


class Attach(AboutInstance):
    """Look after this DSH, with any login given."""


class Status(AboutInstance):
    pass


class _Act(AboutInstance, kw_only=True):
    job: Name = ""
    """Chosen by the client, so that asking again after a lost connection starts nothing new."""


class _Boot(_Act, kw_only=True):
    environment: dict[str, str] = {}
    """Only names that DSH once had are taken, and only if their values are lost."""
    require_variables: bool = False
    """Refuse to start a stopped DSH while any of them are missing."""


class Restart(_Boot):
    now: bool = False
    skip_check: bool = False


class Stop(_Act):
    now: bool = False


class Start(_Boot):
    safe: bool = False


class Follow(AboutInstance):
    """Wait for the restart that is under way."""


class Hurry(AboutInstance):
    pass


class Cancel(AboutInstance):
    pass


class Approve(AboutInstance):
    request: Name = ""


class Deny(AboutInstance):
    request: Name = ""


class Resume(AboutInstance):
    session: Name = ""
    """Empty for all that are held."""
    dismiss: bool = False
    everything: bool = False
    """With no session: also those that are scheduled, and end every pause."""


class Pause(AboutInstance):
    session: Name = ""
    seconds: Annotated[float, Meta(gt=0, le=31_536_000)] | None = None
    off: bool = False


class Check(AboutInstance):
    plugin: str | None = None
    source: str | None = None


class Repair(AboutInstance):
    how: Literal["rollback", "undo-rollback", "leave-safe-mode"] = "rollback"


class Explain(AboutInstance):
    pass


class Logs(AboutInstance):
    cursor: Annotated[int, Meta(ge=0)] | None = None
    """None for the end of the log, 0 for all of it."""


class History(AboutInstance):
    skip: Annotated[int, Meta(ge=0)] = 0


class Login(AboutInstance):
    """Exchange the new token for a cookie of this very origin."""


Request = (
    Watch
    | Config
    | Retire
    | Attach
    | Status
    | Restart
    | Stop
    | Start
    | Follow
    | Hurry
    | Cancel
    | Approve
    | Deny
    | Resume
    | Pause
    | Check
    | Repair
    | Explain
    | Logs
    | History
    | Login
)


class Reply(msgspec.Struct, kw_only=True):
    """An answer, or with no `id` the news that a watcher gets."""

    v: int = VERSION
    id: int | None = None
    ok: bool = True
    result: Any = None
    error: Problem | None = None
    overview: Overview | None = None


class _Head(msgspec.Struct):
    v: Any = None
    id: int | None = None


def request_id(text: str | bytes) -> int | None:
    try:
        return msgspec.json.decode(text, type=_Head).id
    except (ValueError, RecursionError):
        return None


def decode(text: str | bytes) -> Request:
    try:
        version = msgspec.json.decode(text, type=_Head).v
        if version != VERSION:
            raise ReboundError(
                "version_mismatch",
                f"The keeper speaks protocol {VERSION}, not {repr(version)[:20]}. "
                "Run `dsh-rebound install`, then reload the extension.",
            )
        request: Request = msgspec.json.decode(text, type=Request)
    except (ValueError, RecursionError) as error:
        raise ReboundError("bad_message", f"Malformed message: {str(error)[:300]}.") from error
    return request


def failure(request: int | None, error: ReboundError) -> bytes:
    return msgspec.json.encode(Reply(id=request, ok=False, error=Problem.of(error)))


def too_large(what: str) -> ReboundError:
    return ReboundError("too_large", f"{what} is over the limit of 1 MiB.")
