"""A plugin that is to be checked although the profile does not have it."""

import os
import re
from collections import defaultdict
from pathlib import Path

import msgspec

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.dsh.process.command import Launch
from dsh_rebound.dsh.profile.layout import (
    Layout,
    Plugin,
    Profile,
    add_patch,
    bundle_patches,
    entry_points,
    find_package,
    locate,
    read_manifest,
)

LARGEST_SOURCE = 1 << 20
SOURCE_ID = "source"
_PACKAGE_NAME = re.compile(r"(?:@\w[\w.-]*/)?\w[\w.-]*", re.ASCII)
_COMMONJS = re.compile(r"^\s*(?:module\.exports|exports\.\w+)\s*=", re.MULTILINE)


class Candidate(msgspec.Struct, frozen=True):
    plugins: list[Plugin]
    patches: tuple[Path, ...] = ()
    """A bundle's own patch files. Without any, each plugin gets a row."""
    link: tuple[str, Path] | None = None
    """A package to install as `dsh plugin add link:` would."""
    source: str | None = None
    """The text of the one plugin's file."""


def _free_id(wanted: str, profile: Profile) -> str:
    # The suffix also keeps it from replacing one of DSH's own rows.
    name = f"{wanted} (checked)"
    while name in profile.rows:
        name += "+"
    return name


def from_source(launch: Launch, profile: Profile, source: str, name: str | None) -> Candidate:
    if not source.strip():
        raise ReboundError("usage", "The plugin's source text is empty.")
    encoded = source.encode(errors="replace")
    if len(encoded) > LARGEST_SOURCE:
        raise ReboundError("too_large", "The source text is over 1 MiB. Check it as a file.")
    suffix = "cjs" if _COMMONJS.search(source) else "mjs"
    file = Layout(launch).folder / f"rehearsed-source.{suffix}"
    plugin = Plugin(
        _free_id((name or SOURCE_ID).replace(":", "_"), profile), str(file), file, (file,)
    )
    return Candidate([plugin], source=encoded.decode())


def _path(launch: Launch, name: str) -> Path:
    if name.startswith("~/") and "HOME" in launch.env:
        name = launch.env["HOME"] + name[1:]
    return Path(os.path.realpath(Path(launch.cwd, name)))


def in_profile(launch: Launch, profile: Profile, name: str) -> list[str]:
    """The IDs in the profile that a name or a path refers to."""
    path = _path(launch, name)
    at_path = [p.id for p in profile.plugins.values() if path == p.root or path in p.files]
    known = [name] if name in profile.rows or name in profile.bundles else []
    return profile.named(name) or at_path or known


def from_name(launch: Launch, profile: Profile, name: str) -> Candidate:
    """A file, a folder, or a package that is installed but not in use."""
    layout, path = Layout(launch), _path(launch, name)
    root = find_package(layout, name, None, str) if _PACKAGE_NAME.fullmatch(name) else None
    link = None
    if root is None and os.path.isdir(path):  # noqa: PTH112 - never raises, whatever the name
        root = path
        package = read_manifest(root / "package.json").get("name")
        if isinstance(package, str) and _PACKAGE_NAME.fullmatch(package):
            name, link = package, (package, root)
        else:
            path = next((p for p in (root / "index.mjs", root / "index.js") if p.is_file()), root)
            root = None
    if root is None:
        if not os.path.isfile(path):  # noqa: PTH113 - as above
            known = ", ".join(list(profile.plugins)[:20]) or "none"
            raise ReboundError(
                "not_found", f"No plugin, package or file is called {name}. In use: {known}."
            )
        files, root = locate(layout, str(path), path, None, str)
        return Candidate([Plugin(_free_id(path.stem, profile), str(path), path, files, root)])
    manifest = read_manifest(root / "package.json")
    files = (*entry_points(root, manifest), root / "package.json")
    patches = bundle_patches(root, manifest)
    bundle = Profile({}, defaultdict(list), {})
    for patch in patches:
        add_patch(bundle, layout, patch, str, name, root)
    if bundle.over_limit:
        raise ReboundError("too_large", " ".join(bundle.over_limit.values()))
    plugins = [
        msgspec.structs.replace(plugin, files=files, root=root) if plugin.module == name else plugin
        for plugin in bundle.plugins.values()
    ]
    if not patches:
        plugins = [Plugin(_free_id(name, profile), name, root / "package.json", files, root)]
    return Candidate(plugins, tuple(patches), link)
