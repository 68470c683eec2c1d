"""The places where DSH keeps credentials, and stand-ins for them."""

import json
import re
from contextlib import suppress
from pathlib import Path

from ruamel.yaml.error import YAMLError

from dsh_rebound.dsh import profile_patch
from dsh_rebound.dsh.command import Launch
from dsh_rebound.dsh.profile import Layout
from dsh_rebound.redact import redact, secrets_of

DUMMY = "rehearsal-dummy"
_ASSIGNMENT = re.compile(
    r"""^[ \t]*(?:export[ \t]+)?([\w.-]+)[ \t]*=[ \t]*("[^"]*"|'[^']*'|`[^`]*`|[^#\r\n]*)""",
    re.MULTILINE,
)
_YAML_FIELD = re.compile(r"""([\w-]{1,64})["']?:[ \t]+["']?([^\s"',}\]]+)""")


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return ""


def read_env(path: Path) -> dict[str, str]:
    return {name: value.strip().strip("\"'`") for name, value in _ASSIGNMENT.findall(_text(path))}


def env_text(values: dict[str, str]) -> str:
    return "".join(f"{name}=`{value}`\n" for name, value in values.items())


def dummies(values: dict[str, str]) -> dict[str, str]:
    """A stand-in for each value that is, or holds, a secret."""
    secrets = secrets_of(values)
    hidden = {name: redact(value).replace("[redacted]", DUMMY) for name, value in values.items()}
    hidden |= {name: DUMMY for name, value in values.items() if value in secrets}
    return {name: value for name, value in hidden.items() if DUMMY in value}


def stored_keys(layout: Layout) -> dict[str, str]:
    with suppress(YAMLError, AttributeError, TypeError, KeyError):
        refs = profile_patch.load_yaml(_text(layout.credentials))["refs"]
        return {name: value for name, value in refs.items() if isinstance(value, str)}
    return {}


def dummy_credentials(layout: Layout) -> str:
    return json.dumps({"version": 1, "refs": dict.fromkeys(stored_keys(layout), DUMMY)})


def withheld_names(launch: Launch) -> set[str]:
    layout = Layout(launch)
    layers = [launch.env, *map(read_env, layout.env_files)]
    return {name for layer in layers for name in dummies(layer)} | set(stored_keys(layout))


def known_secrets(launch: Launch) -> list[str]:
    """Every secret value that DSH can see, longest first."""
    layout = Layout(launch)
    found = set(secrets_of({f"key{n}": v for n, v in enumerate(stored_keys(layout).values())}))
    for layer in (launch.env, *map(read_env, layout.env_files)):
        found.update(secrets_of(layer))
    for path in (layout.credentials, *layout.patches):
        for name, value in _YAML_FIELD.findall(_text(path)):
            found.update(secrets_of({name: value}))
    return sorted(found, key=len, reverse=True)
