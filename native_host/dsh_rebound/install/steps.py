"""`install` and `uninstall`."""

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from dsh_rebound import client
from dsh_rebound.base import paths
from dsh_rebound.base.errors import ReboundError
from dsh_rebound.client import endpoint
from dsh_rebound.dsh.process import listeners, quick_boot
from dsh_rebound.dsh.process.command import Command, Launch
from dsh_rebound.install import browsers, copies, host_check, receipt
from dsh_rebound.protocol import requests
from dsh_rebound.protocol.views import Overview
from dsh_rebound.repair import safe_mode

_LOAD_SECONDS = 10


class Installed(msgspec.Struct):
    extension_dir: str
    host: str
    browsers: list[str]
    bridge_homes: list[str]
    notes: list[str]


def _homes() -> list[Path]:
    """Those of the running instances, and the one that `dsh web` would use from here."""
    running = [listeners.behind(address) for address in listeners.discover()]
    homes = [listener.launch.home for listener in running if listener and listener.launch]
    usual = Launch(Command((), "web"), str(Path.cwd()), dict(os.environ)).home
    return list(dict.fromkeys([*homes, usual] if usual.exists() or not homes else homes))


def install(browser_dir: Path | None, dsh_home: Path | None, *, bridge: bool) -> Installed:
    host, done = host_check.host_program(), receipt.Receipt()
    with suppress(ReboundError):  # a damaged receipt is written anew
        done = receipt.read()
    found = browsers.for_folder(browser_dir) if browser_dir else browsers.survey()
    homes = [] if not bridge else [dsh_home.resolve()] if dsh_home else _homes()
    done.registrations = list(dict.fromkeys([*done.registrations, *found.wanted]))
    done.homes = list(dict.fromkeys([*done.homes, *map(str, homes)]))
    for home in map(Path, done.homes):  # the receipt is about to say that they are up to date
        copies.renew_keeper_command(home)
    receipt.save(done)  # first, so that `uninstall` can undo half an install

    copies.copy_extension()
    for registration in found.wanted:
        browsers.register(registration, host)
    host_check.prove(host)
    for home in homes:
        copies.add_bridge(home)
    notes = _await_bridges(homes)

    usable = list(dict.fromkeys(r.browser for r in found.wanted if r.browser not in found.confined))
    if found.confined and not usable:
        raise ReboundError("install_failed", found.advice())
    if found.confined:
        notes.append(found.advice())
    elif not usable:
        notes.append("No browser was found. The CLI works; run this again once there is one.")
    return Installed(str(copies.extension_dir()), str(host), usable, list(map(str, homes)), notes)


def _await_bridges(homes: list[Path]) -> list[str]:
    """A running DSH loads a new row by itself within seconds."""
    deadline = time.monotonic() + _LOAD_SECONDS
    while homes:
        instances = msgspec.convert(client.ask(requests.Status()), Overview).instances
        running = [
            i for i in instances if i.state == "running" and i.home and Path(i.home) in homes
        ]
        waiting = [instance.url for instance in running if not instance.bridge]
        if not waiting or time.monotonic() > deadline:
            return [f"The DSH at {url} will load the bridge at its next start." for url in waiting]
        time.sleep(0.1)
    return []


def uninstall() -> list[str]:
    """Returns what was removed. Settings and history stay."""
    done = receipt.read()
    known = dict.fromkeys([*map(Path, done.homes), *_homes()])
    ended = safe_mode.leave_everywhere(known, list(paths.state_dir().glob("instances/*/rehearsal")))
    leftovers = " ".join(filter(None, (each.leftovers() for each in ended)))
    safe = [f"safe mode. {leftovers}" if leftovers else "safe mode"] if ended else []
    homes = [home for home in known if copies.has_bridge(home)]
    for home in known:
        copies.remove_bridge(home)
    for registration in done.registrations:
        browsers.unregister(registration)
    with suppress(endpoint.Gone):
        if keeper := client.running():
            client.retire(keeper, forget_variables=True)
    copied = [str(copies.extension_dir())] if copies.extension_dir().exists() else []
    # On macOS and Windows this folder also holds the settings and the history.
    for name in ("extension", "manifests"):
        shutil.rmtree(paths.data_dir() / name, ignore_errors=True)
    quick_boot.prune(0)
    receipt.path().unlink(missing_ok=True)
    bridges = [f"the bridge in {home}" for home in homes]
    manifests = [registration.manifest for registration in done.registrations]
    return [*safe, *bridges, *manifests, *copied]
