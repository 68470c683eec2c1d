"""The one exception that users see, and its stable codes."""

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
    "version_mismatch",
]


class ReboundError(Exception):
    """A failure with a stable code and a message that names the cause and the next step."""

    def __init__(self, code: Code, message: str) -> None:
        super().__init__(message)
        self.code: Code = code
        self.message = message
