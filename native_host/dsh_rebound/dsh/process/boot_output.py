"""What DSH prints when a boot goes wrong. Only its fixed phrases count, not the word "error"."""

import re
from typing import Literal
from urllib.parse import unquote

import msgspec

_READY = re.compile(r"dsh web: https?://")
_TOKEN = re.compile(r"dsh web: \S+[?&]token=([\w-]+)")
_CONFIG = re.compile(
    r"dsh: (?:failed to (?:parse|read) (?:overlay|patches|config|profile manifest) (?P<a>.+?): "
    r"|(?:overlay|patches|profile manifest) (?:entry \d+ in )?(?P<b>.+?) must (?:be|hold) "
    r"|(?P<c>.+?\.env) sets )"
)
_MANIFEST = re.compile(r"at readProfileManifest ")
_CRASH = re.compile(r"dsh: fatal (?:uncaught exception|load failure): |FATAL ERROR: ")
_REFUSED = re.compile(
    r"dsh: (?:startup failed|plugin tree failed to load|host preparation failed): "
)
_INACTIVE = re.compile(r"dsh: warning: (\d+) entr(?:y|ies) did not activate")
_ENTRY = re.compile(r"(\S.*?) \((\S.*?)\): (.*)")
_SKIPPED = re.compile(
    r'dsh: (?:skipping profile bundle|disabling profile plugin row) "(.+?)": (.*)'
)
_FAILED = re.compile(r"  (\S.*?)( \(required\))?$")
_WAITING = re.compile(r"  (\S.*?) \(required\) +(\S.*)")
_YAML_PLACE = re.compile(r"YAMLException: .*\((\d+):\d+\)")
_JSON_PLACE = re.compile(r"\(line (\d+) column")
_FILE_URL = re.compile(r"file://(?:/(?=[A-Za-z]:))?([^\s'\")]*)")
_CONTINUED = re.compile(r"\s|}|[A-Za-z]*Error\b")
_LONGEST_LINE = 2000
_MOST_LINES = 40


class Problem(msgspec.Struct, frozen=True):
    kind: Literal["config", "crash", "required", "waiting", "refused", "inactive", "skipped"]
    """All but the last two end the process."""
    text: str
    entry: str | None = None
    file: str | None = None
    line: int | None = None

    @property
    def fatal(self) -> bool:
        return self.kind not in ("inactive", "skipped")


def plain_paths(text: str) -> str:
    """Spell the file URLs of a stack trace as paths."""
    return _FILE_URL.sub(lambda match: unquote(match[1]), text)


def became_ready(output: str) -> bool:
    return _READY.search(output) is not None


def announced_token(output: str) -> str:
    """The login token in the last URL that DSH printed, or nothing."""
    return str(["", *_TOKEN.findall(output)][-1])


def last_boot(output: str) -> str:
    """Of a log that spans several boots, the part that can concern the latest."""
    lines = output.rstrip().split("\n")
    ready = [index for index, line in enumerate(lines) if _READY.search(line)]
    start = ready[-2] + 1 if len(ready) > 1 else 0
    if ready:  # Whatever killed an earlier process did not stop this one from getting ready.
        ended = (_CONFIG, _CRASH, _REFUSED)
        for index in range(start, ready[-1]):
            if any(pattern.search(lines[index][:_LONGEST_LINE]) for pattern in ended):
                start = index + 1
    return "\n".join(lines[start:])


def _block(lines: list[str], index: int, margin: int, pattern: re.Pattern[str]) -> str:
    """A line and those that continue it. `margin` is the width of a log collector's prefix."""
    block = [lines[index][margin:]]
    for line in lines[index + 1 : index + _MOST_LINES]:
        if not pattern.match(line[margin:]):
            break
        block.append(line[margin:])
    return plain_paths("\n".join(block))


def _refusal(lines: list[str], index: int, margin: int) -> list[Problem]:
    found = []
    for at in range(index + 1, min(index + 2000, len(lines))):
        line = lines[at][margin:]
        if line.startswith(("Full diagnostics", "dsh")):
            break
        if waiting := _WAITING.match(line):
            text = f"{waiting[1]}, which DSH needs, waits for: {waiting[2]}"
            found.append(Problem("waiting", text, waiting[1]))
        elif (failed := _FAILED.match(line)) and "Package: " in "".join(lines[at + 1 : at + 2]):
            detail = _block(lines, min(at + 2, len(lines) - 1), margin + 4, re.compile(r"\s"))
            found.append(Problem("required" if failed[2] else "inactive", detail, failed[1]))
    return found


def _inactive(lines: list[str], index: int, margin: int, count: int) -> list[Problem]:
    found: list[Problem] = []
    for at in range(index + 1, min(index + 2000, len(lines))):
        line = lines[at][margin:]
        if len(found) == count or line.startswith("dsh"):
            break
        if entry := _ENTRY.match(line):
            found.append(Problem("inactive", _block(lines, at, margin, _CONTINUED), entry[1]))
    return found


def _number(pattern: re.Pattern[str], text: str) -> int | None:
    match = pattern.search(text)
    return int(match[1]) if match else None


def problems(output: str) -> list[Problem]:
    """In the order printed."""
    lines = [line[:_LONGEST_LINE] for line in output.splitlines()]
    found: list[Problem] = []
    for index, line in enumerate(lines):
        if "${" in line:
            continue  # Node quotes the source line that threw.
        if match := _SKIPPED.search(line):
            found.append(Problem("skipped", match[2], match[1], line=_number(_YAML_PLACE, line)))
        elif match := _CONFIG.search(line):
            file = match["a"] or match["b"] or match["c"]
            text = line[match.start() :].removeprefix("dsh: ")
            found.append(Problem("config", text, file=file, line=_number(_YAML_PLACE, line)))
        elif _MANIFEST.search(line) and index > 1 and "JSON.parse" in lines[index - 1]:
            text = f"The profile's package.json is not valid JSON: {lines[index - 2].strip()}"
            found.append(Problem("config", text, line=_number(_JSON_PLACE, text)))
        elif match := _CRASH.search(line):
            found.append(Problem("crash", _block(lines, index, match.start(), _CONTINUED)))
        elif match := _REFUSED.search(line):
            named = _refusal(lines, index, match.start())
            found += named
            if not any(problem.fatal for problem in named):
                found.append(Problem("refused", line[match.start() :]))
        elif match := _INACTIVE.search(line):
            found += _inactive(lines, index, match.start(), int(match[1]))
    return found
