"""The ways in which a call to DSH fails.

    DshRefused          DSH said no. Asking again would change nothing.
        NoLogin
        SessionGone
    UnknownApi          DSH answered in a shape that we don't know.
    NoAnswer            Nothing is known about the call. It may have taken effect.
        DshTimedOut
        DshUnreachable

Any other exception is a fault of ours, and is never turned into one of these.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from dsh_rebound.base.errors import Code, ReboundError
from dsh_rebound.dsh.address import Address


class DshRefused(ReboundError):
    def __init__(self, message: str, code: Code = "dsh_error") -> None:
        super().__init__(code, message)


class NoLogin(DshRefused):
    def __init__(self, address: Address) -> None:
        super().__init__(
            f"There is no login for {address.url}. Open DSH in a browser that has the extension, "
            "pass --url with DSH's ?token=, or add the bridge with `dsh-rebound install`.",
            "no_login",
        )


class SessionGone(DshRefused):
    def __init__(self, message: str) -> None:
        super().__init__(message, "not_found")


class UnknownApi(ReboundError):
    def __init__(self, what: str) -> None:
        super().__init__(
            "unknown_api",
            f"This DSH's API is not one that dsh-rebound knows ({what}), so conversations can't be "
            "resumed. Restarts still work. Upgrade whichever of the two is older.",
        )


class NoAnswer(ReboundError):
    pass


class DshTimedOut(NoAnswer):
    def __init__(self, address: Address, seconds: float) -> None:
        super().__init__("dsh_timeout", f"{address.url} did not answer within {seconds:g} s.")


class DshUnreachable(NoAnswer):
    def __init__(self, address: Address, cause: str) -> None:
        super().__init__("not_running", f"{address.url} did not answer ({cause}).")


@contextmanager
def known_shape(what: str) -> Iterator[None]:
    """Put only the reading of DSH's data in here, or a bug of ours would be blamed on DSH."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise UnknownApi(f"{what} has another shape: {error!r}") from error
