"""A profile on disk: which files DSH composes it from, and which plugins the user put in it."""

import json
import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

import msgspec

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.dsh.process.command import Launch
from dsh_rebound.dsh.profile import limits, patch_file
from dsh_rebound.dsh.profile.patch_file import Row

BRIDGE_ID = "dsh-rebound"
BRIDGE_PACKAGE = "dsh-rebound-bridge"
PATCH_NAME = "cordis.patch.yml"
_VENDOR = "@deepseek-ai/"
_WEB_BUNDLES = ["@deepseek-ai/dsh-base", "@deepseek-ai/dsh-web-app"]

Look = Callable[[Path], object]
"""Called with each path before it is read, so that the caller can watch it for changes."""


class Layout:
    """Where the files of a launch's profile are."""

    def __init__(self, launch: Launch) -> None:
        self.home = launch.home
        self.name = launch.command.profile
        self.folder = self.home / "profiles" / self.name
        self.manifest = self.folder / "package.json"
        self.home_patch = self.home / PATCH_NAME
        self.overlays = [_joined(Path(launch.cwd), name) for name in launch.command.patches]
        self.patches = [self.folder / PATCH_NAME, self.home_patch, *self.overlays]
        """In the order that DSH applies them: a later file overrides an earlier one."""
        self.config = [self.manifest, self.folder / "compatibility.json", *self.patches]
        self.locks = [self.folder / "pnpm-lock.yaml", self.folder / "package-lock.json"]
        self.env_files = [self.home / ".env", Path(launch.cwd, ".env")]
        self.credentials = self.home / ".credentials.yaml"
        self.ours = self.home / "rebound"


class Plugin(msgspec.Struct, frozen=True):
    id: str
    module: str
    origin: Path
    """The patch file that inserts it."""
    files: tuple[Path, ...] = ()
    """Its entry points and manifest. Empty for a module that ships with DSH."""
    root: Path | None = None
    """Its package's folder, unless it is a lone file."""
    bundle: str | None = None
    anonymous: bool = False


class Profile(msgspec.Struct):
    plugins: dict[str, Plugin]
    rows: dict[str, list[tuple[Path, Row]]]
    """The user's rows for each ID, with their files. IDs of DSH's own plugins are included."""
    bundles: dict[str, list[Path]]
    """The user's bundles, each with its manifest and patch files."""
    over_limit: dict[Path, str] = {}
    """The patch files that are too large or too deep to read, each with the reason."""

    def named(self, name: str) -> list[str]:
        """The IDs of the plugins that have this ID, module or bundle name."""
        return [p.id for p in self.plugins.values() if name in (p.id, p.module, p.bundle)]

    def switched_off(self, plugin: str) -> bool:
        said = [row["disabled"] for _, row in self.rows.get(plugin, ()) if "disabled" in row]
        return said[-1:] == ["true"]


def anonymous_id(module: str) -> str:
    return module.replace(":", "_")  # DSH nests IDs with colons


def is_bridge_row(row: Row) -> bool:
    inserted = row.get("insert")
    entries = inserted if isinstance(inserted, list) and inserted else [row]
    return all(isinstance(entry, dict) and entry.get("id") == BRIDGE_ID for entry in entries)


def _joined(folder: Path, name: str) -> Path:
    return Path(os.path.normpath(folder / name))


def _field(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


def _too_deep(manifest: dict[str, Any]) -> bool:
    level: list[Any] = [manifest]
    for _ in range(limits.DEEPEST):
        inner = (each.values() if isinstance(each, dict) else each for each in level)
        level = [item for items in inner for item in items if isinstance(item, dict | list)]
        if not level:
            return False
    return True


def _parse_manifest(text: str | bytes) -> dict[str, Any] | None:
    try:
        manifest = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return manifest if isinstance(manifest, dict) and not _too_deep(manifest) else None


def read_manifest(path: Path) -> dict[str, Any]:
    """Empty for a file that is missing, invalid or over the limits."""
    try:
        return _parse_manifest(limits.read_start(path)) or {}
    except (OSError, ValueError):
        return {}


def valid_manifest(text: str) -> bool:
    return _parse_manifest(text) is not None


def without_bundles(text: str, names: set[str]) -> str:
    manifest = _parse_manifest(text)
    listed = _field(manifest, "dsh", "profile", "bundles")
    if not isinstance(listed, list) or not names.intersection(_strings(listed)):
        return text
    listed[:] = [name for name in _strings(listed) if name not in names]
    text = json.dumps(manifest, indent=2, ensure_ascii=False) + "\n"
    return text.encode(errors="backslashreplace").decode()  # Lone surrogates stay JSON escapes.


def plain_manifest() -> str:
    """What DSH writes for a new web profile, less its name."""
    manifest = {"private": True, "dependencies": {}, "dsh": {"profile": {"bundles": _WEB_BUNDLES}}}
    return json.dumps(manifest, indent=2) + "\n"


def comparable_text(layout: Layout, path: Path, text: str | None) -> str | None:
    """A config file's text without our bridge, for comparing. None if that is DSH's default."""
    if text is None:
        return None
    if path == layout.manifest and valid_manifest(text):
        manifest = json.loads(without_bundles(text, {BRIDGE_PACKAGE}))
        if isinstance(needs := manifest.get("dependencies"), dict):
            needs.pop(BRIDGE_PACKAGE, None)
        if not needs and manifest.get("dsh") == {"profile": {"bundles": _WEB_BUNDLES}}:
            return None
        return json.dumps(manifest)
    if path in layout.patches:
        try:
            rest = patch_file.without(path, text, is_bridge_row)
            if patch_file.rows_of(path, rest) or patch_file.is_blank(path, text):
                return rest
        except ReboundError:
            return text
        return "[]" if path in layout.overlays else None  # an overlay has to exist
    return text


def entry_points(root: Path, manifest: dict[str, Any]) -> list[Path]:
    """The scripts that a package exports, the main one first."""
    exports = manifest.get("exports")
    names = [*_strings(_field(exports, ".")), *_strings(exports), *_strings(manifest.get("main"))]
    scripts = [n for n in names if "*" not in n and not n.endswith((".d.ts", ".d.mts", ".json"))]
    return list(dict.fromkeys(_joined(root, name) for name in scripts or ["index.js"]))


def bundle_patches(root: Path, manifest: dict[str, Any]) -> list[Path]:
    return [_joined(root, name) for name in _strings(_field(manifest, "dsh", "bundle", "patch"))]


def find_package(layout: Layout, name: str, near: Path | None, look: Look) -> Path | None:
    for base in (near, layout.folder, layout.folder.parent, layout.home):
        if base is not None:
            manifest = base / "node_modules" / name / "package.json"
            installed = os.path.isdir(base / "node_modules")  # noqa: PTH112 - as below
            look(manifest if installed else base / "node_modules")
            if os.path.isfile(manifest):  # noqa: PTH113 - never raises, whatever the name
                return manifest.parent.resolve()
    return None


def _owning_package(file: Path, look: Look) -> Path | None:
    """The folder of the nearest package, if that is a DSH plugin or exports this file."""
    for folder in file.parents[:3]:
        look(folder / "package.json")
        if manifest := read_manifest(folder / "package.json"):
            declared = _field(manifest, "dsh", "client") or _field(manifest, "dsh", "bundle")
            return folder if declared or file in entry_points(folder, manifest) else None
    return None


def locate(
    layout: Layout, module: str, origin: Path, near: Path | None, look: Look
) -> tuple[tuple[Path, ...], Path | None]:
    """The files and the package folder that a row's `name` refers to."""
    files: list[Path] = []
    if "\0" in module or module.startswith("cordis:"):
        return (), None
    if module.startswith("file:"):
        module = url2pathname(urlsplit(module).path)
    if module.startswith(("./", "../")) or Path(module).is_absolute():
        file = _joined(origin.parent, module)
        files = [file, Path(os.path.realpath(file))]
        root = _owning_package(files[1], look)
    else:
        package = "/".join(module.split("/")[: 2 if module.startswith("@") else 1])
        root = find_package(layout, package, near, look)
    if root is not None:
        look(root / "package.json")
        files += [*entry_points(root, read_manifest(root / "package.json")), root / "package.json"]
    return tuple(dict.fromkeys(files)), root


def _inserted(entries: Any) -> Iterator[Row]:
    for entry in entries if isinstance(entries, list) else ():
        if isinstance(entry, dict):
            yield entry
            if entry.get("group"):
                yield from _inserted(entry.get("config"))


def add_patch(
    profile: Profile,
    layout: Layout,
    path: Path,
    look: Look,
    bundle: str | None = None,
    near: Path | None = None,
) -> None:
    look(path)
    try:
        rows = patch_file.rows_of(path, patch_file.read(path))
    except limits.OverLimitError as error:
        profile.over_limit[path] = error.message
        return
    except ReboundError:
        return  # A trial boot says what is wrong with it, in DSH's own words.
    located = cache(lambda module: locate(layout, module, path, near, look))
    for row in rows:
        if "insert" not in row and isinstance(row.get("id"), str) and row["id"] != BRIDGE_ID:
            profile.rows[row["id"]].append((path, row))
        for entry in _inserted(row.get("insert")):
            module, given = entry.get("name"), entry.get("id")
            if not isinstance(module, str) or given == BRIDGE_ID or module == BRIDGE_PACKAGE:
                continue
            name = given if isinstance(given, str) and given else anonymous_id(module)
            profile.rows[name].append((path, entry))
            if not entry.get("group"):
                files, root = located(module)
                profile.plugins[name] = Plugin(name, module, path, files, root, bundle, not given)


def read_profile(layout: Layout, look: Look = lambda _: None) -> Profile:
    """Never fails on a broken profile: it gives what can be read."""
    profile = Profile({}, defaultdict(list), {})
    look(layout.manifest)
    manifest = read_manifest(layout.manifest)
    for name in _strings(_field(manifest, "dsh", "profile", "bundles")):
        shipped = name.startswith(_VENDOR) and not _field(manifest, "dependencies", name)
        if shipped or name in (BRIDGE_PACKAGE, *_WEB_BUNDLES):
            continue
        profile.bundles[name] = []
        if root := find_package(layout, name, None, look):
            patches = bundle_patches(root, read_manifest(root / "package.json"))
            profile.bundles[name] = [root / "package.json", *patches]
            for path in patches:
                add_patch(profile, layout, path, look, name, root)
    for path in layout.patches:
        add_patch(profile, layout, path, look)
    return profile
