"""The exception that users see, and its stable codes. `dsh/api/errors.py` has more kinds."""

from typing import Literal

Code = Literal[
    "ambiguous",
    "bad_message",
    "bad_settings",
    "bad_url",
    "boot_failed",
    "boot_timeout",
    "busy",
    "cancelled",
    "cannot_rehearse",
    "damaged_state",
    "denied",
    "disk",
    "dsh_error",
    "dsh_timeout",
    "expired",
    "forbidden",
    "install_failed",
    "internal",
    "keeper_unreachable",
    "manager_failed",
    "no_login",
    "no_mechanism",
    "not_dsh",
    "not_found",
    "not_running",
    "port_taken",
    "rehearsal_failed",
    "sessions_busy",
    "too_large",
    "unknown_api",
    "usage",
    "variables_missing",
    "version_mismatch",
]


class ReboundError(Exception):
    """A failure with a stable code and a message that names the cause and the next step."""

    def __init__(self, code: Code, message: str) -> None:
        super().__init__(message)
        self.code: Code = code
        self.message = message


class BootFailed(ReboundError):
    def __init__(self, message: str, exit_code: int | None = None) -> None:
        ending = "." if exit_code is None else f" (exit code {exit_code})."
        super().__init__("boot_failed", message + ending)
        self.exit_code = exit_code


def our_fault(fault: BaseException, logged: str = "") -> ReboundError:
    """Log a bug with its trace, unless its message is the one just `logged`. Gives what to show."""
    import logging  # the command imports this module, and has no log

    message = f"dsh-rebound itself failed: {repr(fault)[:300]}. See keeper.log."
    if message != logged:
        logging.error("A fault in dsh-rebound", exc_info=fault)
    return ReboundError("internal", message)
