"""The fingerprint: everything on disk that decides how the next boot goes."""

import os
import shutil
import threading
import time
from collections import deque
from collections.abc import Iterable
from itertools import chain, islice
from pathlib import Path

import msgspec

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.dsh.process.command import Launch
from dsh_rebound.dsh.profile import patch_file
from dsh_rebound.dsh.profile.disk import Disk, digest
from dsh_rebound.dsh.profile.layout import (
    Layout,
    Profile,
    comparable_text,
    read_profile,
)
from dsh_rebound.dsh.profile.plugin_files import plugin_files
from dsh_rebound.protocol.verdict import Change

PROGRAM = "DSH itself"
_MOST_LOADED = 2000


class Fingerprint(msgspec.Struct, frozen=True):
    files: dict[str, str]
    """A digest for each file that exists and differs from DSH's default."""
    plugins: dict[str, str]
    """A digest of each ID's own rows and files."""
    at: float


class Inputs(msgspec.Struct):
    fingerprint: Fingerprint
    profile: Profile
    config: dict[Path, str | None]
    """The text of each config file that could be read. None for a missing one."""
    refused: dict[Path, str]
    """The config and patch files that are unreadable or over the limits, each with the reason."""
    owned: dict[str, list[str]]
    """Each plugin's files."""
    changed_at: dict[str, float]
    program: list[Path]
    dependency_change: tuple[float, str]
    """The latest change among the dependencies' files that trial boots have loaded."""
    confirmed: float
    """When the disk was last seen to be like this."""

    def matches(self, earlier: Fingerprint) -> bool:
        return self.fingerprint.files == earlier.files and self.dependency_change[0] < earlier.at

    def change_since(self, earlier: Fingerprint) -> Change | None:
        if self.matches(earlier):
            return None
        now = self.fingerprint
        paths = {path for path, _ in now.files.items() ^ earlier.files.items()}
        times = [(self.changed_at.get(path, 0.0), path) for path in paths]
        at, file = max(times or [self.dependency_change])
        plugins = [
            name for name, current in now.plugins.items() if earlier.plugins.get(name) != current
        ]
        return Change(plugins, file, at)


def program_files(launch: Launch) -> list[Path]:
    """The executable and, in the npm build, DSH's script."""
    first, *rest = launch.command.program
    found = shutil.which(first, path=launch.env.get("PATH")) if Path(first).name == first else first
    paths = [Path(launch.cwd, word) for word in (found or first, *rest) if not word.startswith("-")]
    return [Path(os.path.realpath(path)) for path in paths]


class Scanner:
    """Reads a profile's inputs, again only if a file has changed. Any thread may call it."""

    def __init__(self, loaded: Iterable[str] = ()) -> None:
        self.loaded = list(loaded)
        self.history: deque[Inputs] = deque(maxlen=4)
        self._disk = Disk()
        self._key: object = None
        self._lock = threading.Lock()

    @property
    def latest(self) -> Inputs | None:
        return self.history[-1] if self.history else None

    def changed(self) -> bool:
        return self._disk.changed()

    def folders(self) -> set[str]:
        """The folders to watch, without their subfolders, to notice a change to any input."""
        seen = self._disk.seen
        folders = set(filter(os.path.isdir, seen))
        for parent in {Path(path).parent for path in seen}:
            folders.update(map(str, islice(filter(os.path.isdir, (parent, *parent.parents)), 1)))
        links = (Path(path) for path in seen if seen[path] and Path(path).is_symlink())
        return folders | {str(link.resolve().parent) for link in links}

    def track(self, loaded: Iterable[str]) -> None:
        """Follow these files too: a dependency tree is too large to follow whole."""
        self.loaded = list(dict.fromkeys([*loaded, *self.loaded]))[:_MOST_LOADED]

    def scan(self, launch: Launch) -> Inputs:
        with self._lock:
            now = time.time()
            key = (launch.command, launch.cwd, launch.home, self.loaded)
            latest = self.latest
            if latest is None or key != self._key or not self._disk.still_valid():
                disk = Disk(self._disk)
                inputs = self._read(disk, launch, now)
                self._disk, self._key = disk, key
                if latest is not None and inputs.matches(latest.fingerprint):
                    self.history.pop()
                self.history.append(latest := inputs)
            latest.confirmed = now
            return latest

    def _read(self, disk: Disk, launch: Launch, now: float) -> Inputs:
        layout = Layout(launch)
        files: dict[str, str] = {}
        config: dict[Path, str | None] = {}
        refused: dict[Path, str] = {}
        times = {str(path): disk.changed_at(path) for path in layout.config}
        for path in layout.config:
            try:
                config[path] = patch_file.read(path)
                text = comparable_text(layout, path, config[path])
            except ReboundError as error:
                refused[path], text = error.message, repr(disk.content(path))
            if text is not None:
                files[str(path)] = digest(text)
            before = self.latest
            same = before and before.fingerprint.files.get(str(path)) == files.get(str(path))
            if before and same and str(path) in before.changed_at:
                times[str(path)] = before.changed_at[str(path)]  # At most the bridge's row changed.

        profile = read_profile(layout, disk.look)
        owned = {name: plugin_files(disk, layout, p) for name, p in profile.plugins.items()}
        shared = [*layout.locks, *layout.env_files]
        for name in map(str, chain(shared, *profile.bundles.values(), *owned.values())):
            if name not in times:
                times[name] = disk.changed_at(name)
                if content := disk.content(name):
                    files[name] = content.digest

        program = program_files(launch)
        stamps = [(path, found[1:3]) for path in program if (found := disk.look(path))]
        files[PROGRAM] = digest(repr((stamps, layout.folder, layout.overlays)))
        times[PROGRAM] = max(((stamp[0] / 1e9) for _, stamp in stamps), default=0)

        plugin_digests = {
            name: digest(repr((rows, [(path, files.get(path)) for path in owned.get(name, ())])))
            for name, rows in profile.rows.items()
        }
        others = ((disk.changed_at(path), path) for path in self.loaded if path not in times)
        dependency_change = max(others, default=(0.0, ""))
        fingerprint = Fingerprint(files, plugin_digests, now)
        refused |= profile.over_limit
        return Inputs(
            fingerprint, profile, config, refused, owned, times, program, dependency_change, now
        )
