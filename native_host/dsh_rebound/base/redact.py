"""Take secrets out of text before it is stored or shown."""

import functools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec

MARK = "[redacted]"
_PASSWORD_NAME = re.compile(r"passw|passphrase|(?:^|[\W_])(?:pass|pw|pin)(?:$|[\W_])|_pwd", re.I)
_SECRET_NAME = re.compile(
    r"key|token|secret|credential|auth|cookie|private|webhook"
    r"|(?:^|[\W_])(?:pat|dsn|salt|creds?)(?:$|[\W_])",
    re.IGNORECASE,
)
_RANDOM_VALUE = re.compile(r"(?=.*\d)(?=.*[A-Za-z])(?=.*[A-Za-z\d]{20})\w[\w+/=.~-]{19,4096}")
_SWITCH = re.compile(r"true|false|none|null", re.IGNORECASE)
_PLACE = re.compile(r"[a-z]+://|~?/[\w.-]+/[^+=]*$|[A-Za-z]:\\")
_URL_PASSWORD = re.compile(r"://[^\s/:@]{0,128}:([^\s/@]{4,256})@")
_PLAIN_WORDS = re.compile(r"[\W_]*[A-Z]?[a-z\W_]*")
_SHORTEST_PASSWORD = 4
_SHORTEST_SECRET = 8
_PIECE = 6
_LONGEST_PLAIN_PIECE = 15
_PATTERNS = re.compile(
    r"""
      (?P<query>[?&]token=)[^\s&"']+
    | (?P<cookie>dsh-auth-[\w-]{1,64}=)[\w.-]+
    | (?P<bearer>\bBearer\s)[\w.~+/=-]{8,}
    | (?P<field>(?:api[_-]?key|token|secret|password)["']?\s?[=:]\s?["']?)[\w.~+/=-]{8,}
    | (?P<user>://[^\s/:@]{1,128}:)[^\s/@]{1,256}(?=@)
    | \b(?:sk-|gh[pousr]_|github_pat_|glpat-|xox[a-z]-)[\w-]{16,}
    """,
    re.IGNORECASE | re.VERBOSE,
)
_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_NOT_UTF8 = re.compile("[\ud800-\udfff]")
_IDENTIFIERS = frozenset(
    [
        "id",
        "url",
        "urls",
        "home",
        "boot_id",
        "session",
        "sessions",
        "resumed",
        "held",
        "revision",
        "code",
        "state",
        "action",
        "by",
        "phase",
        "cause",
        "mechanism",
        "outcome",
        "severity",
        "kind",
        "stage",
        "passed",
        "failed",
        "language",
        "version",
    ]
)
"""Fields that programs compare or send back. They never hold free text."""


def is_secret(name: str, value: str) -> bool:
    """Whether a variable looks secret, by its name or by its value."""
    if _PASSWORD_NAME.search(name):
        return len(value) >= _SHORTEST_PASSWORD and not _SWITCH.fullmatch(value)
    if _SECRET_NAME.search(name):
        return len(value) >= _SHORTEST_SECRET
    return bool(_RANDOM_VALUE.fullmatch(value))


def has_password(url: str) -> bool:
    return bool(_URL_PASSWORD.search(url))


def secrets_of(environment: Mapping[str, str]) -> set[str]:
    """The secret values among these variables, and the passwords in their URLs."""
    found = {value for name, value in environment.items() if is_secret(name, value)}
    return found.union(*map(_URL_PASSWORD.findall, environment.values()))


def as_unicode(text: str) -> str:
    """Mark the bytes of a path or a name that are not UTF-8."""
    return _NOT_UTF8.sub("\ufffd", text)


def printable(text: str) -> str:
    """Drop what a terminal would obey rather than show."""
    return as_unicode(_ESCAPES.sub("", text))


class _Finder:
    """Finds secrets in a text, also where it has only one line or a shortened excerpt of one."""

    def __init__(self, secrets: Iterable[str]) -> None:
        lines = {line.strip() for secret in secrets for line in secret.splitlines()}
        lines = {line for line in lines if len(line) >= _SHORTEST_PASSWORD}
        # A short password counts only as a word of its own.
        words = [
            re.escape(line) if len(line) >= _SHORTEST_SECRET else rf"(?<!\w){re.escape(line)}(?!\w)"
            for line in sorted(lines, key=len, reverse=True)
        ]
        self._whole = re.compile("|".join(words) or "(?!)")
        # A path or URL shares its beginning with many harmless ones.
        self._pieces = {
            line[at : at + _PIECE]
            for line in lines
            if not _PLACE.match(line)
            for at in range(len(line) - _PIECE + 1)
        }

    def _excerpts(self, text: str) -> Iterator[tuple[int, int]]:
        pieces, start, end = self._pieces, 0, 0
        for at in range(len(text) - _PIECE + 1 if pieces else 0):
            if text[at : at + _PIECE] in pieces:
                if at > end:
                    yield start, end
                    start = at
                end = at + _PIECE
        yield start, end

    def hide(self, text: str) -> str:
        text = self._whole.sub(MARK, text)
        parts, shown = [], 0
        for start, end in self._excerpts(text):
            # A passphrase may contain an ordinary word. That word is no secret elsewhere.
            if end - start > _LONGEST_PLAIN_PIECE or not _PLAIN_WORDS.fullmatch(text[start:end]):
                parts += [text[shown:start], MARK]
                shown = end
        return "".join([*parts, text[shown:]])


_finder = functools.lru_cache(maxsize=4)(_Finder)


def redact(text: str, secrets: Sequence[str] = ()) -> str:
    """The text without the known secrets, any piece of them, or anything shaped like a key."""
    text = _finder(tuple(secrets)).hide(printable(text))
    return _PATTERNS.sub(lambda m: (m[m.lastgroup] if m.lastgroup else "") + MARK, text)


def map_texts(value: object, change: Callable[[str, str], str]) -> Any:
    """A struct as plain data. `change` gets each text with the name of its field."""

    def walk(item: Any, name: str) -> Any:
        if isinstance(item, dict):
            return {key: walk(inner, key) for key, inner in item.items()}
        if isinstance(item, list | tuple):
            return [walk(inner, name) for inner in item]
        return change(item, name) if item and isinstance(item, str) else item

    return walk(msgspec.to_builtins(value), "")


def redact_fields(value: object, secrets: Sequence[str]) -> Any:
    """A struct as plain data, with every text in it redacted."""
    return map_texts(
        value,
        lambda text, name: as_unicode(text) if name in _IDENTIFIERS else redact(text, secrets),
    )
