"""Which browsers are here, and telling them where the native host is."""

import json
import os
import shutil
import sys
import tomllib
from contextlib import suppress
from pathlib import Path

import msgspec

from dsh_rebound.base import files, paths
from dsh_rebound.base.errors import ReboundError

HOST_NAME = "dev.dsh_rebound.host"
_SNAP_SHIM_BYTES = 16_384


class _Places(msgspec.Struct):
    signs: list[str]
    hosts: list[str]


class _Browser(msgspec.Struct):
    template: str
    commands: list[str]
    flatpak: str
    linux: _Places
    darwin: _Places
    win32: _Places
    snap: str = ""


class Registration(msgspec.Struct, frozen=True):
    browser: str
    template: str
    manifest: str
    registry_key: str = ""


class Survey(msgspec.Struct):
    wanted: list[Registration] = []
    confined: dict[str, str] = {}
    """Each browser that can't start a program outside its Snap or Flatpak, with which it is."""

    def advice(self) -> str:
        names = " and ".join(f"{name} ({kind})" for name, kind in self.confined.items())
        return (
            f"{names} can't start the native host from inside its sandbox. "
            "Install the browser from its maker's own package (.deb, .rpm or tarball), then run "
            "`dsh-rebound install` again. Firefox can also ask through the WebExtensions portal of "
            "xdg-desktop-portal, where the system has one."
        )


def _table() -> dict[str, _Browser]:
    text = (paths.shipped("manifests") / "browsers.toml").read_text(encoding="utf-8")
    return msgspec.convert(tomllib.loads(text), dict[str, _Browser])


def _places(browser: _Browser, platform: str) -> _Places:
    return {"darwin": browser.darwin, "win32": browser.win32}.get(platform, browser.linux)


def _expand(pattern: str) -> Path:
    home, given = Path.home(), os.environ.get
    return Path(
        pattern.format(
            home=home,
            config=given("XDG_CONFIG_HOME") or home / ".config",
            support=home / "Library/Application Support",
            local=given("LOCALAPPDATA") or home / "AppData/Local",
            roaming=given("APPDATA") or home / "AppData/Roaming",
            programs=given("PROGRAMFILES") or "C:/Program Files",
        )
    )


def _registrations(name: str, browser: _Browser, platform: str) -> list[Registration]:
    hosts = _places(browser, platform).hosts
    if platform == "win32":
        manifest = str(paths.data_dir() / "manifests" / browser.template)
        keys = [f"Software\\{key}\\{HOST_NAME}" for key in hosts]
        return [Registration(name, browser.template, manifest, key) for key in keys]
    manifests = [_expand(folder) / f"{HOST_NAME}.json" for folder in hosts]
    return [Registration(name, browser.template, str(manifest)) for manifest in manifests]


def _is_snap(command: Path) -> bool:
    """Ubuntu's /usr/bin/firefox is a script that runs the Snap."""
    if "snap" in (*command.parts, command.resolve().name):
        return True
    with command.open("rb") as file:
        head = file.read(_SNAP_SHIM_BYTES)
    return head.startswith(b"#!") and b"/snap/bin/" in head


def _confinement(browser: _Browser, commands: list[Path]) -> str | None:
    home = Path.home()
    if any(map(_is_snap, commands)) or (browser.snap and (home / "snap" / browser.snap).exists()):
        return "Snap"
    roots = (home / ".var/app", home / ".local/share/flatpak/app", Path("/var/lib/flatpak/app"))
    return "Flatpak" if any((root / browser.flatpak).exists() for root in roots) else None


def survey(platform: str = sys.platform) -> Survey:
    found = Survey()
    for name, browser in _table().items():
        commands = [Path(path) for path in map(shutil.which, browser.commands) if path]
        confinement = _confinement(browser, commands)
        used = any(_expand(sign).exists() for sign in _places(browser, platform).signs)
        native = not all(map(_is_snap, commands)) or (used and not confinement)
        if not native and confinement:
            found.confined[name] = confinement
        if native or (confinement and name == "Firefox"):  # the portal reads the usual place
            found.wanted += _registrations(name, browser, platform)
    return found


def for_folder(folder: Path, platform: str = sys.platform) -> Survey:
    """For a browser that is run with a user-data folder of its own."""
    table = _table()
    if (folder / "prefs.js").exists():
        return Survey(_registrations("Firefox", table["Firefox"], platform))
    if platform == "win32":  # only the registry counts there
        names = ("Chrome", "Chromium", "Edge")
        return Survey([r for name in names for r in _registrations(name, table[name], platform)])
    manifest = folder.resolve() / "NativeMessagingHosts" / f"{HOST_NAME}.json"
    return Survey([Registration(str(folder), "chromium.json", str(manifest))])


def register(registration: Registration, host: Path) -> None:
    template = json.loads((paths.shipped("manifests") / registration.template).read_bytes())
    text = json.dumps(template | {"path": str(host)}, indent=2) + "\n"
    files.replace(Path(registration.manifest), text.encode(), mode=0o644)
    if registration.registry_key:
        registry = __import__("winreg")
        try:
            where = (registry.HKEY_CURRENT_USER, registration.registry_key)
            registry.SetValue(*where, registry.REG_SZ, registration.manifest)
        except OSError as error:
            raise ReboundError("install_failed", f"The registry refused: {error}.") from error


def unregister(registration: Registration) -> None:
    Path(registration.manifest).unlink(missing_ok=True)
    if registration.registry_key:
        registry = __import__("winreg")
        with suppress(FileNotFoundError):
            registry.DeleteKey(registry.HKEY_CURRENT_USER, registration.registry_key)


def registered_host(registration: Registration) -> Path | None:
    """The program that this browser would start."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        manifest = registration.manifest
        if registration.registry_key:
            registry = __import__("winreg")
            manifest = registry.QueryValue(registry.HKEY_CURRENT_USER, registration.registry_key)
        return Path(json.loads(Path(manifest).read_bytes())["path"])
    return None
