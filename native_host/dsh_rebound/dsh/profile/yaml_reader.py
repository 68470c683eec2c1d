"""Reading YAML within the limits, with the positions that editing a file needs.

libyaml does the parsing. The values are built here from its events, because PyYAML's loaders
limit neither aliases nor depth. Every scalar stays a string, so no tag is ever evaluated.
"""

import json
import re
import string
import sys
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import yaml

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.dsh.profile import limits
from dsh_rebound.dsh.profile.limits import OverLimitError

BOM = "\ufeff"

# DSH reads YAML 1.2 and libyaml 1.1. Each spelling that only 1.2 allows is masked for the parser,
# character for character so that positions hold. The masks are Unicode's noncharacters.
_COLON, _BACKSLASH = "\ufdd0", "\ufdd1"
_OLD_LINE_BREAKS = {"\x85": "\ufdd2", "\u2028": "\ufdd3", "\u2029": "\ufdd4"}
_UNMASK = str.maketrans(
    {_COLON: ":", _BACKSLASH: "\\"} | {mask: real for real, mask in _OLD_LINE_BREAKS.items()}
)
_ODD_CHARACTER = re.compile("[\x85\u2028\u2029\ud800-\udfff]")
_LEADING_COLON = re.compile(r"([\[,:]\s*+):(?=[^\s,\[\]{}])")  # [::1]
_TRAILING_COLON = re.compile(r":(?<=\w:)(?=[,\]}])")  # {config:}
_SURROGATE_ESCAPE = re.compile(r"\\(?:\\|(u[dD][89a-fA-F][0-9a-fA-F]{2}))")  # as JSON writes emoji
_MASKED_ESCAPES = re.compile(f"(?:{_BACKSLASH}u[0-9a-fA-F]{{4}})+")
_ANCHOR = re.compile(r"((?:[:,-]\s|\[)\s*+[&*])([\w.-]++)")  # &my.name
_ODD_IN_ANCHOR = re.compile(r"[^\w-]", re.ASCII)


class InvalidYamlError(ReboundError):
    def __init__(self, path: Path, cause: str) -> None:
        super().__init__("dsh_error", f"{path} {cause}. Fix it, then try again.")


class Span(NamedTuple):
    start: int
    end: int


class FirstKey(NamedTuple):
    index_in_text: int
    column: int
    flow: bool


class Document(msgspec.Struct):
    value: Any = None
    """None if the text holds only comments and blank lines."""
    span: Span = Span(0, 0)
    """For a block list, the end lies beyond the comments that follow it."""
    flow: bool = False
    """Whether the value is written in brackets."""
    items: list[Span] = []
    """The text of each item of the top-level list."""
    first_keys: dict[int, FirstKey] = {}
    """For each mapping that has a `name` and no `id`, by the mapping's `id()`."""


class _Anchored(NamedTuple):
    value: Any
    size: int
    """The length of its text with every alias in it written out."""
    levels: int


def _plain_anchor(match: re.Match[str]) -> str:
    letters = string.ascii_letters
    return match[1] + _ODD_IN_ANCHOR.sub(lambda odd: letters[ord(odd[0]) % len(letters)], match[2])


def _mask(text: str) -> str:
    # DSH too reads each byte that is not UTF-8 as a replacement character.
    text = _ODD_CHARACTER.sub(lambda m: _OLD_LINE_BREAKS.get(m[0], "\ufffd"), text)
    text = _LEADING_COLON.sub(rf"\1{_COLON}", text)
    text = _TRAILING_COLON.sub(_COLON, text)
    text = _SURROGATE_ESCAPE.sub(lambda m: _BACKSLASH + m[1] if m[1] else m[0], text)
    return _ANCHOR.sub(_plain_anchor, text)


def _unescape(match: re.Match[str]) -> str:
    decoded: str = json.loads(f'"{match[0].translate(_UNMASK)}"')
    return _ODD_CHARACTER.sub("\ufffd", decoded)


def _unmask(scalar: Any) -> str:
    text: str = scalar.value
    if scalar.style == '"':
        text = _MASKED_ESCAPES.sub(_unescape, text)
    return text.translate(_UNMASK)


class _Builder:
    def __init__(self, path: Path, text: str) -> None:
        self._path, self._document = path, Document()
        self._offset = int(text.startswith(BOM))  # libyaml does not count it
        masked = _mask(text)
        self._masked = masked != text
        self._next_event: Any = yaml.CBaseLoader(masked).get_event
        self._anchors: dict[str, _Anchored | None] = {}
        """None while the anchored value is still being read."""
        self._size = len(text)
        """The length of the text with the aliases met so far written out."""
        self._deepest = 0
        self._last: Any = None
        """The latest event that stands for some text. The end of a block stands for none."""

    def build(self) -> Document:
        document = self._document
        self._next_event()  # the start of the stream
        if isinstance(self._next_event(), yaml.DocumentStartEvent):
            top = self._next_event()
            document.flow = bool(getattr(top, "flow_style", False))
            value = self._value(top, 0)
            document.value = None if value == "" and not top.style else value
            self._next_event()  # the end of the document
            if not isinstance(extra := self._next_event(), yaml.StreamEndEvent):
                raise self._invalid(extra, "found a second document")
        return document

    def _invalid(self, event: Any, problem: str) -> InvalidYamlError:
        line = event.start_mark.line + 1
        return InvalidYamlError(self._path, f"is not valid YAML at line {line} ({problem})")

    def _over_limit(self, event: Any, cause: str) -> OverLimitError:
        return OverLimitError(self._path, f"{cause} (line {event.start_mark.line + 1})")

    def _span(self, first: Any, last: Any) -> Span:
        return Span(first.start_mark.index + self._offset, last.end_mark.index + self._offset)

    def _reach(self, event: Any, depth: int) -> None:
        if depth > limits.DEEPEST:
            raise self._over_limit(event, f"is nested more than {limits.DEEPEST} levels deep")
        self._deepest = max(self._deepest, depth)

    def _value(self, event: Any, depth: int) -> Any:
        self._last = event
        if event.anchor is None:
            return self._content(event, depth)
        if type(event) is yaml.AliasEvent:
            return self._alias(event, depth)
        size, deepest = self._size, self._deepest
        self._anchors[event.anchor], self._deepest = None, depth
        value = self._content(event, depth)
        start, end = self._span(event, self._last)
        written_out = end - start + self._size - size
        self._anchors[event.anchor] = _Anchored(value, written_out, self._deepest - depth)
        self._deepest = max(self._deepest, deepest)
        return value

    def _alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            raise self._invalid(event, "found an undefined alias")
        anchored = self._anchors[event.anchor]
        if anchored is None:
            raise self._over_limit(event, "has a YAML alias that contains itself")
        self._size += anchored.size
        if self._size > limits.LARGEST:
            cause = f"has YAML aliases that expand it to more than {limits.LARGEST_MIB} MiB"
            raise self._over_limit(event, cause)
        self._reach(event, depth + anchored.levels)
        return anchored.value

    def _content(self, event: Any, depth: int) -> Any:
        kind = type(event)
        if kind is yaml.ScalarEvent:
            return _unmask(event) if self._masked else event.value
        if depth >= self._deepest:
            self._reach(event, depth + 1)
        read = self._mapping if kind is yaml.MappingStartEvent else self._list
        value, closing = read(event, depth + 1)
        if event.flow_style:
            self._last = closing
        if not depth:
            self._document.span = self._span(event, closing)
        return value

    def _list(self, _opening: Any, depth: int) -> tuple[list[Any], Any]:
        items = []
        while type(event := self._next_event()) is not yaml.SequenceEndEvent:
            items.append(self._value(event, depth))
            if depth == 1:
                self._document.items.append(self._span(event, self._last))
        return items, event

    def _mapping(self, opening: Any, depth: int) -> tuple[dict[str, Any], Any]:
        fields: dict[str, Any] = {}
        event = first = self._next_event()
        while type(event) is not yaml.MappingEndEvent:
            key = sys.intern(str(self._value(event, depth)))
            if key in fields:
                raise self._invalid(event, "found a duplicate key")
            fields[key] = self._value(self._next_event(), depth)
            event = self._next_event()
        if "name" in fields and "id" not in fields:
            start, column = self._span(first, first).start, first.start_mark.column
            self._document.first_keys[id(fields)] = FirstKey(start, column, opening.flow_style)
        return fields, event


def parse(path: Path, text: str) -> Document:
    """The errors that it raises never quote the text, which may hold keys."""
    limits.require_size(path, len(text))
    try:
        return _Builder(path, text).build()
    except yaml.MarkedYAMLError as error:
        mark, problem = error.problem_mark, error.problem
        where = f" at line {mark.line + 1}" if mark else ""
        if mark and text.removeprefix(BOM).startswith("\t", mark.index):
            problem = "found a tab where YAML needs spaces"
        raise InvalidYamlError(path, f"is not valid YAML{where} ({problem})") from None
    except (yaml.YAMLError, UnicodeError):
        cause = "is not valid YAML (it has control characters, or is not saved as UTF-8)"
        raise InvalidYamlError(path, cause) from None
