"""Patch files: reading them, and adding and removing rows while keeping the user's bytes.

Each of our rows carries its marker as a key, which DSH ignores. Comments would not do: DSH's
settings page appends its own rows between an opening and a closing comment.
"""

import json
import re
import stat
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from dsh_rebound.base import files
from dsh_rebound.base.errors import ReboundError

Row = dict[str, Any]

MARKER = "dsh-rebound"
_FILE_WAS = "file-was"  # "missing" or "blank": what to go back to when the last row leaves
_BOM = "\ufeff"
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_OWN_LINE = re.compile(rf'^\s*- (\{{"{MARKER}": .*\}})\s*$', re.MULTILINE)
_COMMA = re.compile(r"(?:\s|#.*)*(,)")


class InvalidPatchError(ReboundError):
    def __init__(self, path: Path, cause: str) -> None:
        super().__init__("dsh_error", f"{path} {cause}. Fix it, then try again.")


def load_yaml(text: str) -> Any:
    """Every scalar comes back as a string, so no tag is ever evaluated."""
    return YAML(typ="base", pure=True).load(text)


def read(path: Path) -> str | None:
    try:
        return path.read_bytes().decode(errors="surrogateescape")
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise ReboundError("disk", f"Could not read {path}: {error.strerror}.") from error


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


@lru_cache(maxsize=8)
def _parse(path: Path, text: str) -> tuple[SequenceNode | None, list[Row]]:
    # Same length, so positions hold. DSH reads bytes that are not UTF-8 as replacement marks too.
    text = re.sub("[\ud800-\udfff]", "\ufffd", text)
    yaml = YAML(typ="base", pure=True)
    try:
        top = yaml.compose(text)
        if top is None or (isinstance(top, ScalarNode) and not top.value and not top.style):
            return None, []
        rows = yaml.constructor.construct_document(top)
    except (YAMLError, RecursionError, TypeError, AssertionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}" if mark else ""
        # Only the first words: the rest quotes the file, which may hold keys.
        problem = str(getattr(error, "problem", None) or type(error).__name__).split(" with ")[0]
        raise InvalidPatchError(path, f"is not valid YAML{where} ({problem})") from error
    if not isinstance(top, SequenceNode) or not all(isinstance(row, dict) for row in rows):
        raise InvalidPatchError(path, "is not a YAML list of patch rows")
    return top, rows


def rows_of(path: Path, text: str | None) -> list[Row]:
    return _parse(path, text or "")[1]


def is_blank(path: Path, text: str | None) -> bool:
    """A file with no list at all, which DSH refuses."""
    return text is not None and _parse(path, text)[0] is None


def _end(node: Node) -> int:
    """Where a node's own text ends. A block's end mark lies beyond the comments that follow."""
    if isinstance(node, ScalarNode) or node.flow_style:  # type: ignore[attr-defined]
        return int(node.end_mark.index)
    last = node.value[-1]
    return max(map(_end, last)) if isinstance(node, MappingNode) else _end(last)


def _line_start(text: str, index: int) -> int:
    return text.rfind("\n", 0, index) + 1 or int(text.startswith(_BOM))


def _newline(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def _append(path: Path, text: str | None, row: Row) -> str:
    top, rows = _parse(path, text or "")
    if top is None:
        row = row | {_FILE_WAS: "missing" if text is None else "blank"}
    elif rows and _FILE_WAS in rows[-1]:
        row = row | {_FILE_WAS: rows[-1][_FILE_WAS]}
    text = text or ""
    line = _UNPRINTABLE.sub(lambda m: f"\\u{ord(m[0]):04x}", json.dumps(row, ensure_ascii=False))
    at, indent = len(text), ""
    if top is not None:
        start, at = top.start_mark.index, top.end_mark.index
        if top.flow_style:
            if rows:
                at = _end(top.value[-1])
                return f"{text[:at]}, {line}{text[at:]}"
            alone = start == _line_start(text, start) and text[at : at + 1] in ("", "\r", "\n")
            if alone and text[start:at] == "[]":
                return f"{text[:start]}- {line}{text[at:]}"
            return f"{text[: at - 1]}{line}{text[at - 1 :]}"
        if MARKER in rows[-1]:
            at = text.find("\n", _end(top.value[-1]) - 1) + 1 or len(text)
        dash = text.rfind("-", 0, top.value[0].start_mark.index)
        indent = " " * (dash - _line_start(text, dash))
    if at == _line_start(text, at):
        return f"{text[:at]}{indent}- {line}{_newline(text)}{text[at:]}"
    return f"{text[:at]}{_newline(text)}{indent}- {line}{text[at:]}"


def _cut(text: str, top: SequenceNode, index: int, file_was: str | None) -> str | None:
    node = top.value[index]
    start, end = node.start_mark.index, _end(node)
    if top.flow_style:
        if index and (comma := _COMMA.match(text, _end(top.value[index - 1]))):
            between = text[comma.end() : start]
            return text[: comma.start(1)] + (between if between.strip(" ") else "") + text[end:]
        comma = _COMMA.match(text, end)
        if comma:
            return text[:start] + text[end : comma.start(1)] + text[comma.end() :].removeprefix(" ")
        return text[:start] + text[end:]
    dash = text.rfind("-", 0, start)
    start = _line_start(text, dash)
    stop = text.find("\n", end - 1) + 1
    if stop:
        rest = text[:start] + text[stop:]
    else:
        rest = text[:start].removesuffix("\n").removesuffix("\r")
    if len(top.value) > 1 or file_was == "blank":
        return rest
    if file_was == "missing" and not rest.strip():
        return None
    return f"{text[:dash]}[]{text[end - (text[end - 1] == chr(10)) :]}"


def _checked(path: Path, text: str | None, count: int) -> None:
    with suppress(InvalidPatchError):
        if len(rows_of(path, text)) == count:
            return
    raise InvalidPatchError(path, "is laid out in a way that can't be edited safely")


def without(path: Path, text: str | None, unwanted: Callable[[Row], bool]) -> str | None:
    """The text with some rows taken out. None stands for no file."""
    while text is not None:
        top, rows = _parse(path, text)
        found = [index for index, row in enumerate(rows) if unwanted(row)]
        if top is None or not found:
            break
        text = _cut(text, top, found[-1], rows[found[-1]].get(_FILE_WAS))
        _checked(path, text, len(rows) - 1)
    return text


def with_rows(path: Path, text: str | None, rows: list[Row]) -> str | None:
    count = len(rows_of(path, text)) + len(rows)
    for row in rows:
        text = _append(path, text, row)
    _checked(path, text, count)
    return text


def own_rows(path: Path, text: str | None) -> list[Row]:
    """Our rows, even from a file that someone has broken since."""
    found = []
    try:
        found = [row for row in rows_of(path, text) if MARKER in row]
    except InvalidPatchError:
        for line in _OWN_LINE.findall(text or ""):
            with suppress(ValueError):
                found.append(json.loads(line))
    return [{key: value for key, value in row.items() if key != _FILE_WAS} for row in found]


def with_ids(path: Path, text: str, id_for: Callable[[str], str]) -> str:
    """Give an ID to each inserted plugin that has none, since only an ID can be switched off."""
    spots: list[tuple[int, str]] = []

    def visit(entries: Node | None) -> None:
        for entry in entries.value if isinstance(entries, SequenceNode) else ():
            if not isinstance(entry, MappingNode):
                continue
            fields = {key.value: value for key, value in entry.value if isinstance(key, ScalarNode)}
            visit(fields.get("config" if "group" in fields else "insert"))
            name = fields.get("name")
            if "insert" not in fields and "id" not in fields and isinstance(name, ScalarNode):
                mark = entry.value[0][0].start_mark
                gap = ", " if entry.flow_style else _newline(text) + " " * mark.column
                spots.append((mark.index, f"id: {json.dumps(id_for(name.value))}{gap}"))

    visit(_parse(path, text)[0])
    for at, addition in sorted(set(spots), reverse=True):
        text = text[:at] + addition + text[at:]
    return text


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
        write(path, with_rows(path, rest, marked))


def remove_block(path: Path, marker: str) -> None:
    text = read(path)
    rest = without(path, text, lambda row: row.get(MARKER) == marker)
    if rest != text:
        write(path, rest)


def has_block(path: Path, marker: str) -> bool:
    return any(row.get(MARKER) == marker for row in rows_of(path, read(path)))
