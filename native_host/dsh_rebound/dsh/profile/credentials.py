"""The places where DSH keeps credentials, and dummy values to use in their place."""

import json
import re
from contextlib import suppress
from pathlib import Path

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.base.redact import MARK, is_secret, redact, secrets_of
from dsh_rebound.dsh.process.command import Launch
from dsh_rebound.dsh.profile import limits, yaml_reader
from dsh_rebound.dsh.profile.layout import Layout

DUMMY = "rehearsal-dummy"
_ASSIGNMENT = re.compile(
    r"""^[ \t]*(?:export[ \t]+)?([\w.-]+)[ \t]*=[ \t]*("[^"]*"|'[^']*'|`[^`]*`|[^#\r\n]*)""",
    re.MULTILINE,
)
_YAML_FIELD = re.compile(r"""(?<![\w-])([\w-]++)["']?:[ \t]++["']?([^\s"',}\]]++)""")
_LONGEST_SECRET = 16_384  # Redaction costs time and memory for each character of a secret.


def _text(path: Path) -> str:
    try:
        return limits.read_start(path).decode("utf-8-sig", errors="replace")
    except OSError:
        return ""


def read_env(path: Path) -> dict[str, str]:
    return {name: value.strip().strip("\"'`") for name, value in _ASSIGNMENT.findall(_text(path))}


def env_text(values: dict[str, str]) -> str:
    return "".join(f"{name}=`{value}`\n" for name, value in values.items())


def dummies(values: dict[str, str]) -> dict[str, str]:
    """A dummy for each value that is, or holds, a secret."""
    hidden = {name: redact(value).replace(MARK, DUMMY) for name, value in values.items()}
    hidden |= {name: DUMMY for name, value in values.items() if is_secret(name, value)}
    return {name: value for name, value in hidden.items() if DUMMY in value}


def stored_keys(layout: Layout) -> dict[str, str]:
    with suppress(ReboundError, AttributeError, TypeError, KeyError):
        refs = yaml_reader.parse(layout.credentials, _text(layout.credentials)).value["refs"]
        return {name: value for name, value in refs.items() if isinstance(value, str)}
    return {}


def dummy_credentials(layout: Layout) -> str:
    return json.dumps({"version": 1, "refs": dict.fromkeys(stored_keys(layout), DUMMY)})


def withheld_names(launch: Launch) -> set[str]:
    layout = Layout(launch)
    layers = [launch.env, *map(read_env, layout.env_files)]
    return {name for layer in layers for name in dummies(layer)} | set(stored_keys(layout))


def _secret_files(layout: Layout) -> list[Path]:
    return [layout.credentials, *layout.env_files, *layout.patches]


def known_secrets(launch: Launch) -> list[str]:
    """Every secret value that DSH can see."""
    layout = Layout(launch)
    found = secrets_of({f"key{n}": v for n, v in enumerate(stored_keys(layout).values())})
    for layer in (launch.env, *map(read_env, layout.env_files)):
        found |= secrets_of(layer)
    for path in (layout.credentials, *layout.patches):
        for name, value in set(_YAML_FIELD.findall(_text(path))):
            found |= secrets_of({name: value})
    return sorted({secret[:_LONGEST_SECRET] for secret in found})


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size


class SecretWatch:
    """Call it to get the secrets of every included launch, and those they have had before.

    A launch's files are read again when they change.
    """

    def __init__(self) -> None:
        self._launches: dict[Path, tuple[Launch, list[Path]]] = {}
        self._stamps: dict[Path, object] = {}
        self._secrets: tuple[str, ...] = ()

    def include(self, launch: Launch) -> None:
        layout = Layout(launch)
        if self._launches.get(layout.folder, (None,))[0] != launch:
            self()  # Collects the secrets of the launch that this one replaces.
            self._launches[layout.folder] = launch, _secret_files(layout)
            self._stamps.pop(layout.folder, None)

    def __call__(self) -> tuple[str, ...]:
        for profile, (launch, files) in list(self._launches.items()):
            if (stamps := [_stamp(file) for file in files]) != self._stamps.get(profile):
                self._stamps[profile] = stamps
                self._secrets = tuple(sorted({*self._secrets, *known_secrets(launch)}))
        return self._secrets
