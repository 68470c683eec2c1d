"""Patch files: reading them, and adding and removing rows while keeping the user's bytes.

Each of our rows carries its marker as a key, which DSH ignores. Comments would not do: DSH's
settings page appends its own rows between an opening and a closing comment.
"""

import json
import re
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from dsh_rebound.base import files
from dsh_rebound.base.errors import ReboundError
from dsh_rebound.dsh.profile import limits, yaml_reader
from dsh_rebound.dsh.profile.yaml_reader import BOM, Document, InvalidYamlError, Span

Row = dict[str, Any]
_Edit = tuple[int, int, str]
"""The start and end of a piece of text, and what replaces it."""

MARKER = "dsh-rebound"
_FILE_WAS = "file-was"  # "missing" or "blank": what to go back to when the last row leaves
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ufdd0-\ufdef\ufeff\ufffe\uffff]")
_OWN_LINE = re.compile(rf'^{BOM}?[ \t]*+- (\{{"{MARKER}": .*\}})[ \t\r]*+$\n?', re.MULTILINE)
_COMMA = re.compile(r"(?:\s|#.*)*+(,)")


def read(path: Path) -> str | None:
    """None if there is no such file. Bytes that are not UTF-8 survive a later `write`."""
    try:
        data = limits.read_start(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise ReboundError("disk", f"Could not read {path}: {error.strerror}.") from error
    except ValueError:  # No file can have this name.
        return None
    limits.require_size(path, len(data))
    return data.decode(errors="surrogateescape")


def write(path: Path, text: str | None) -> None:
    """Replace a file and keep its permissions, or delete it for None."""
    try:
        if text is None:
            path.resolve().unlink(missing_ok=True)
            return
        mode = stat.S_IMODE(path.stat().st_mode) if path.exists() else 0o600
    except OSError as error:
        raise ReboundError("disk", f"Could not write {path}: {error.strerror}.") from error
    files.replace(path, text.encode(errors="surrogateescape"), mode=mode)


@lru_cache(maxsize=4)
def _parse(path: Path, text: str | None) -> Document:
    document = yaml_reader.parse(path, text or "")
    rows = [] if document.value is None else document.value
    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        raise InvalidYamlError(path, "is not a YAML list of patch rows")
    return document


def rows_of(path: Path, text: str | None) -> list[Row]:
    return _parse(path, text).value or []


def is_blank(path: Path, text: str | None) -> bool:
    """Whether the file has no list at all, which DSH refuses."""
    return text is not None and _parse(path, text).value is None


def _line_start(text: str, index: int) -> int:
    return text.rfind("\n", 0, index) + 1 or int(text.startswith(BOM))


def _newline(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def _edited(text: str, edits: Iterable[_Edit]) -> str:
    pieces, done = [], 0
    for start, end, replacement in sorted(edits):
        pieces += [text[done:start], replacement]
        done = end
    return "".join([*pieces, text[done:]])


def _one_line(row: Row) -> str:
    return _UNPRINTABLE.sub(lambda m: f"\\u{ord(m[0]):04x}", json.dumps(row, ensure_ascii=False))


def _append(path: Path, text: str | None, added: list[Row]) -> str:
    document, rows = _parse(path, text), rows_of(path, text)
    file_was = rows[-1].get(_FILE_WAS) if rows else None
    if document.value is None:
        file_was = "missing" if text is None else "blank"
    lines = [_one_line(row | {_FILE_WAS: file_was} if file_was else row) for row in added]
    text = text or ""
    newline, indent = _newline(text), ""
    start, at = Span(0, len(text)) if document.value is None else document.span
    if document.flow:
        if rows:
            at = document.items[-1].end
            return f"{text[:at]}, {', '.join(lines)}{text[at:]}"
        alone = start == _line_start(text, start) and text[at : at + 1] in ("", "\r", "\n")
        if alone and text[start:at] == "[]":
            return text[:start] + newline.join(f"- {line}" for line in lines) + text[at:]
        return f"{text[: at - 1]}{', '.join(lines)}{text[at - 1 :]}"
    if rows:
        if MARKER in rows[-1]:
            at = text.find("\n", document.items[-1].end - 1) + 1 or len(text)
        dash = text.rfind("-", 0, document.items[0].start)
        indent = " " * (dash - _line_start(text, dash))
    block = newline.join(f"{indent}- {line}" for line in lines)
    if at == _line_start(text, at):
        return f"{text[:at]}{block}{newline}{text[at:]}"
    return f"{text[:at]}{newline}{block}{text[at:]}"


def _cut_from_flow(text: str, items: list[Span], unwanted: list[int]) -> str:
    """Each row goes with the comma before it, and the first row with the comma after it."""
    edits = []
    for index in filter(None, unwanted):
        start, end = items[index]
        if comma := _COMMA.match(text, items[index - 1].end):
            between = text[comma.end() : start]
            edits.append((comma.start(1), end, between if between.strip(" ") else ""))
    text = _edited(text, edits)
    if unwanted[0] != 0:
        return text
    start, end = items[0]
    if comma := _COMMA.match(text, end):
        return text[:start] + text[end : comma.start(1)] + text[comma.end() :].removeprefix(" ")
    return text[:start] + text[end:]


def _cut_lines(text: str, items: list[Span]) -> str:
    edits = []
    for start, end in items:
        dash = text.rfind("-", 0, start)
        edits.append((_line_start(text, dash), text.find("\n", end - 1) + 1 or len(text), ""))
    rest = _edited(text, edits)
    if edits and edits[-1][1] == len(text) and not text.endswith("\n"):
        return rest.removesuffix("\n").removesuffix("\r")
    return rest


def _cut_from_block(text: str, document: Document, unwanted: list[int]) -> str | None:
    items = [document.items[index] for index in unwanted]
    rest, file_was = _cut_lines(text, items), document.value[0].get(_FILE_WAS)
    if len(items) < len(document.items) or file_was == "blank":
        return rest
    if file_was == "missing" and not rest.strip():
        return None
    # DSH refuses a file with no list, so an empty one takes the first row's place.
    text, (start, end) = _cut_lines(text, items[1:]), items[0]
    return text[: text.rfind("-", 0, start)] + "[]" + text[len(text[:end].rstrip("\r\n")) :]


def _require_count(path: Path, text: str | None, count: int) -> None:
    """Reads the result of an edit back, so that a wrong one is never written."""
    with suppress(InvalidYamlError):
        if len(rows_of(path, text)) == count:
            return
    raise InvalidYamlError(path, "is laid out in a way that can't be edited safely")


def without(path: Path, text: str | None, unwanted: Callable[[Row], bool]) -> str | None:
    """The text with some rows taken out. None stands for no file."""
    document, rows = _parse(path, text), rows_of(path, text)
    found = [index for index, row in enumerate(rows) if unwanted(row)]
    if text is None or not found:
        return text
    if document.flow:
        text = _cut_from_flow(text, document.items, found)
    else:
        text = _cut_from_block(text, document, found)
    _require_count(path, text, len(rows) - len(found))
    return text


def with_rows(path: Path, text: str | None, rows: list[Row]) -> str | None:
    count = len(rows_of(path, text)) + len(rows)
    if rows:
        text = _append(path, text, rows)
        limits.require_size(path, len(text.encode(errors="replace")))
        _require_count(path, text, count)
    return text


def _row_on(line: re.Match[str]) -> Row:
    with suppress(ValueError, RecursionError):
        return dict(json.loads(line[1]))
    return {}


def own_rows(path: Path, text: str | None) -> list[Row]:
    """Our rows, even from a file that someone has broken since."""
    try:
        rows = rows_of(path, text)
    except ReboundError:
        rows = [_row_on(line) for line in _OWN_LINE.finditer(text or "")]
    ours = (row for row in rows if MARKER in row)
    return [{key: value for key, value in row.items() if key != _FILE_WAS} for row in ours]


def without_own_lines(text: str, marker: str) -> str:
    """For a file that can't be parsed: the text without the lines that we wrote with a marker."""
    return _OWN_LINE.sub(lambda m: "" if _row_on(m).get(MARKER) == marker else m[0], text)


def with_ids(path: Path, text: str, id_for: Callable[[str], str]) -> str:
    """Give an ID to each inserted plugin that has none, since only an ID can be switched off."""
    document, newline = _parse(path, text), _newline(text)
    edits: set[_Edit] = set()

    def visit(entries: object) -> None:
        for entry in entries if isinstance(entries, list) else ():
            if not isinstance(entry, dict):
                continue
            visit(entry.get("config" if "group" in entry else "insert"))
            key = document.first_keys.get(id(entry))
            if key and "insert" not in entry and isinstance(entry["name"], str):
                gap = ", " if key.flow else newline + " " * key.column
                field = f"id: {json.dumps(id_for(entry['name']))}{gap}"
                edits.add((key.index_in_text, key.index_in_text, field))

    visit(document.value)
    return _edited(text, edits)


def _scalars_as_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _scalars_as_text(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_scalars_as_text(item) for item in value]
    return value if isinstance(value, str) else json.dumps(value)


def add_block(path: Path, marker: str, rows: list[Row]) -> None:
    """Make `rows` the file's only rows with this marker. Nothing is written if they already are."""
    text = read(path)
    rows_of(path, text)
    marked = [{MARKER: marker, **row} for row in rows]
    if [row for row in own_rows(path, text) if row[MARKER] == marker] != _scalars_as_text(marked):
        rest = without(path, text, lambda row: row.get(MARKER) == marker)
        if (new := with_rows(path, rest, marked)) != text:
            write(path, new)


def remove_block(path: Path, marker: str) -> None:
    text = read(path)
    rest = without(path, text, lambda row: row.get(MARKER) == marker)
    if rest != text:
        write(path, rest)


def has_block(path: Path, marker: str) -> bool:
    return any(row.get(MARKER) == marker for row in rows_of(path, read(path)))
