"""Take secrets out of text before it is stored or shown."""

import re
from collections.abc import Mapping

_MARK = "[redacted]"
_SECRET_NAME = re.compile(r"key|token|secret|passw|credential|auth|cookie", re.IGNORECASE)
_SHORTEST_SECRET = 8
_PATTERNS = re.compile(
    r"""
      (?P<query>[?&]token=)[^\s&"']+
    | (?P<cookie>dsh-auth-[\w-]{1,64}=)[\w.-]+
    | (?P<bearer>\bBearer\s)[\w.~+/=-]{8,}
    | (?P<field>(?:api[_-]?key|token|secret|password)["']?\s?[=:]\s?["']?)[\w.~+/=-]{8,}
    | (?P<user>://[^\s/:@]{1,128}:)[^\s/@]{1,256}(?=@)
    | \bsk-[\w-]{16,}
    """,
    re.IGNORECASE | re.VERBOSE,
)
_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def secrets_of(environment: Mapping[str, str]) -> list[str]:
    """The values that look secret by their name, longest first."""
    values = {value for name, value in environment.items() if _SECRET_NAME.search(name)}
    return sorted((v for v in values if len(v) >= _SHORTEST_SECRET), key=len, reverse=True)


def printable(text: str) -> str:
    """Drop what a terminal would obey rather than show."""
    return _ESCAPES.sub("", text)


def redact(text: str, secrets: list[str] | None = None) -> str:
    text = printable(text)
    for secret in secrets or ():
        text = text.replace(secret, _MARK)
    return _PATTERNS.sub(lambda m: (m[m.lastgroup] if m.lastgroup else "") + _MARK, text)
