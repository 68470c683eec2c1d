"""The commented TOML file that is the only store of settings."""

import functools
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import tomlkit
from tomlkit.exceptions import TOMLKitError

from dsh_rebound.base import files, paths
from dsh_rebound.base.errors import ReboundError
from dsh_rebound.base.settings import Settings

_LIMIT = 1 << 20
_TEMPLATE = Path(__file__).with_name("settings.toml")


@functools.cache
def _types() -> dict[str, Any]:
    """Each setting's type, by its dotted key."""
    types: dict[str, Any] = {}
    for field in msgspec.structs.fields(Settings):
        if isinstance(field.type, type) and issubclass(field.type, msgspec.Struct):
            types |= {f"{field.name}.{f.name}": f.type for f in msgspec.structs.fields(field.type)}
        else:
            types[field.name] = field.type
    return types


@functools.cache
def schemas() -> dict[str, dict[str, Any]]:
    """Each setting's JSON schema, from which the control centre builds its form."""
    return {key: msgspec.json.schema(kind) for key, kind in _types().items()}


def flatten(tree: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in tree.items():
        if isinstance(value, dict) and prefix + name not in _types():
            yield from flatten(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _allowed(key: str) -> str:
    match schemas()[key]:
        case {"enum": choices}:
            return "one of " + ", ".join(map(str, choices))
        case {"type": "boolean"}:
            return "true or false"
        case {"type": kind, "minimum": low, "maximum": high}:
            return f"a {'whole ' if kind == 'integer' else ''}number from {low} to {high}"
        case {"maxLength": length}:
            return f"text of at most {length} characters"
    return 'a list of texts, such as ["one", "two"]'


def _type_of(key: str) -> Any:
    if key not in _types():
        near = [known for known in _types() if known.startswith(key.partition(".")[0] + ".")]
        choices = near or dict.fromkeys(known.partition(".")[0] for known in _types())
        message = f"{key[:100]} is not a setting. Allowed: {', '.join(choices)}."
        raise ReboundError("bad_settings", message)
    return _types()[key]


def _check(key: str, value: Any) -> None:
    try:
        msgspec.convert(value, _type_of(key))
    except msgspec.ValidationError as error:
        message = f"{key} must be {_allowed(key)}, not {repr(value)[:100]}."
        raise ReboundError("bad_settings", message) from error


def from_text(key: str, text: str) -> Any:
    """A value as it is typed on the command line."""
    _type_of(key)
    if schemas()[key].get("type") != "string":
        with suppress(TOMLKitError):
            return tomlkit.value(text).unwrap()
    return text


def _document(path: Path) -> tomlkit.TOMLDocument:
    try:
        with (path if path.exists() else _TEMPLATE).open("rb") as file:
            content = file.read(_LIMIT + 1)
        if len(content) > _LIMIT:
            raise ReboundError("bad_settings", f"{path} is larger than 1 MiB.")
        return tomlkit.parse(content.decode("utf-8-sig"))
    except UnicodeError as error:
        raise ReboundError("bad_settings", f"{path} must be saved as UTF-8.") from error
    except (OSError, TOMLKitError) as error:
        raise ReboundError("bad_settings", f"{path} can't be read: {error}") from error


def _settings(document: tomlkit.TOMLDocument) -> Settings:
    tree = document.unwrap()
    for key, value in flatten(tree):
        _check(key, value)
    try:
        return msgspec.convert(tree, Settings)
    except msgspec.ValidationError as error:  # an empty table of an unknown name
        raise ReboundError("bad_settings", f"{error}.") from error


class SettingsFile:
    """Follows the file. While the file is wrong, the last good settings stay in force."""

    def __init__(self) -> None:
        self.path = paths.settings_file()
        self.problem: ReboundError | None = None
        self._last_good = paths.state_dir() / "last-good-settings.json"
        self._stamp: object = None
        self._settings = Settings()
        with suppress(ReboundError):
            self._settings = files.load(self._last_good, Settings, 1) or self._settings

    def __call__(self) -> Settings:
        stamp = None
        with suppress(OSError):
            status = self.path.stat()
            stamp = (status.st_mtime_ns, status.st_size, status.st_ino)
        if [stamp] != self._stamp:
            self._stamp = [stamp]
            try:
                self._adopt(_settings(_document(self.path)) if stamp else Settings())
            except ReboundError as error:
                self.problem = error
        return self._settings

    def _adopt(self, settings: Settings) -> None:
        changed, self._settings, self.problem = settings != self._settings, settings, None
        if changed:
            files.save(self._last_good, settings, durable=False)

    def change(self, values: dict[str, Any]) -> None:
        """Save all of the values or none. None takes a key out, so that its default holds."""
        document = _document(self.path)
        for key, value in values.items():
            section, _, name = key.rpartition(".")
            if value is None:
                if key not in dict(flatten(document.unwrap())):
                    _type_of(key)
                    continue
                del (document[section] if section else document)[name]
            else:
                _check(key, value)
                table: Any = document.setdefault(section, tomlkit.table()) if section else document
                table[name] = value
        _settings(document)
        text = document.as_string()
        if "\r\n" in text:  # new lines follow the file's own
            text = text.replace("\r\n", "\n").replace("\n", "\r\n")
        files.replace(self.path, text.encode())
