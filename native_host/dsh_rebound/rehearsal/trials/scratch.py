"""A throwaway DSH home: the user's profile and plugins, and none of their data or credentials.

Under bubblewrap it is mounted over the real home, so every path is what it would really be and
nothing large is copied. Otherwise it is a copy somewhere else.
"""

import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from dsh_rebound.base import files, paths
from dsh_rebound.base.errors import ReboundError
from dsh_rebound.dsh.process.command import Launch
from dsh_rebound.dsh.profile import credentials, patch_file
from dsh_rebound.dsh.profile.layout import Layout, anonymous_id
from dsh_rebound.rehearsal.trials.candidate import Candidate
from dsh_rebound.rehearsal.trials.confine import Confinement, Mount, Tool

_PREFIX = "dsh-rehearsal-"
# Ways to reach the user's session, a process manager or a proxy.
_DROPPED = re.compile(
    r"XDG_.*|.*_PROXY|.*_SOCK(ET)?|DBUS_.*|(WAYLAND_)?DISPLAY|TMUX.*|LISTEN_.*|WATCHDOG_.*"
    r"|NODE_CHANNEL_.*|NODE_COMPILE_CACHE|PM2_.*|DSH_REBOUND_.*",
    re.IGNORECASE,
)
_NOT_UTF8 = re.compile("[\udc80-\udcff]")
_PRIVATE = ("sessions", "storages", "attachments", "logs", "rebound", ".credentials.yaml", ".env")


def _remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():  # A plugin can leave folders that may not be entered or emptied.
        for parent, names, _ in os.walk(folder):
            for child in (Path(parent, name) for name in names):
                with suppress(OSError):
                    if not child.is_symlink():
                        child.chmod(0o700)
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder. Those that killed keepers have left are removed first."""
    for old in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*-*"):
        owner = old.name.removeprefix(_PREFIX).partition("-")[0]
        with suppress(OSError):
            mine = os.name == "nt" or old.lstat().st_uid == os.getuid()
            if mine and owner.isdigit() and not old.is_symlink():  # noqa: SIM102
                if not psutil.pid_exists(int(owner)):
                    _remove(old)
    folder = Path(tempfile.mkdtemp(prefix=f"{_PREFIX}{os.getpid()}-")).resolve()
    try:
        yield folder
    finally:
        _remove(folder)


class Scratch:
    def __init__(self, root: Path, launch: Launch, tool: Tool | None) -> None:
        self.root = root
        self._launch = launch
        self._layout = Layout(launch)
        self._mounted = tool == "bwrap"
        self._mounts: list[Mount] = []
        self._home = self._mirror(self._layout.home)
        self._home_for_dsh = self._layout.home if self._mounted else self._home
        if _NOT_UTF8.search(str(self._home_for_dsh)):  # Node can reach it only through a link.
            (root / "home").symlink_to(self._home_for_dsh, target_is_directory=True)
            self._home_for_dsh = root / "home"
        self._user = files.private_dir(root / "user")
        self._temporary = files.private_dir(root / "tmp")

    def _mirror(self, path: Path) -> Path:
        """Keeping the whole path keeps `../` in a row's name meaningful."""
        return self.root.joinpath("fs", *path.parts[1:])

    def inside(self, text: str) -> str:
        """Paths in the real home, as the trial sees them."""
        if self._mounted:
            return text
        return text.replace(f"{self._layout.home}{os.sep}", f"{self._home}{os.sep}")

    def outside(self, text: str) -> str:
        """Scratch paths, as they would be in a real boot."""
        for home in (self._home, self._home_for_dsh):
            text = text.replace(str(home), str(self._layout.home))
        return text.replace(str(self._user), self._launch.env.get("HOME", "~"))

    def _share(self, path: Path) -> None:
        copy = self._mirror(path)
        if os.path.lexists(copy) or not os.path.lexists(path):
            return
        files.private_dir(copy.parent)
        if path.is_symlink():
            inner = not self._mounted and path.resolve().is_relative_to(self._layout.folder)
            target = self._mirror(path.resolve()) if inner else path.resolve()
            copy.symlink_to(target, target_is_directory=path.is_dir())
        elif self._mounted:
            copy.mkdir() if path.is_dir() else copy.touch()
            self._mounts.append(Mount(path, path))
        elif path.is_dir():
            copy.mkdir()
            self._share_children(path)
        elif path.is_file():
            shutil.copy(path, copy)

    def _share_children(self, folder: Path, skipped: Iterable[str] = ()) -> None:
        for child in folder.iterdir() if folder.is_dir() else ():
            if child.name not in skipped:
                self._share(child)

    def _write(self, path: Path, text: str) -> None:
        copy = self._mirror(path)
        files.private_dir(copy.parent)
        copy.touch(0o600)
        copy.write_bytes(text.encode(errors="surrogateescape"))

    def _link(self, name: str, package: Path) -> None:
        link = self._layout.folder / "node_modules" / name
        files.private_dir(self._mirror(link.parent))
        self._mirror(link).symlink_to(package, target_is_directory=True)
        for folder in link.parents[: name.count("/") + 1]:
            self._share_children(folder)

    def fill(
        self, config: dict[Path, str | None], needed: Iterable[Path], candidate: Candidate | None
    ) -> None:
        layout = self._layout
        files.private_dir(self._home)
        self._mounts.append(Mount(self._home, layout.home, writable=True))
        files.private_dir(self._mirror(layout.folder))
        if self._mounted and (real := layout.folder.resolve()) != layout.folder:
            self._mounts.append(Mount(self._mirror(layout.folder), real, writable=True))
        for path, text in config.items():
            if text is not None and path not in layout.overlays:
                if path in layout.patches:
                    with suppress(ReboundError):
                        text = patch_file.with_ids(path, text, anonymous_id)
                self._write(path, self.inside(text))
        self._write(layout.credentials, credentials.dummy_credentials(layout))
        for path in dict.fromkeys(layout.env_files):
            if path.is_file():
                values = credentials.read_env(path)
                self._write(path, credentials.env_text(values | credentials.dummies(values)))
                if not path.is_relative_to(layout.home):
                    self._mounts.append(Mount(self._mirror(path), path.resolve()))
        if candidate and candidate.source is not None:
            self._write(candidate.plugins[0].origin, candidate.source)
        if candidate and candidate.link:
            self._link(*candidate.link)

        own = [path.name for path in config if path.parent == layout.folder]
        self._share_children(layout.folder, ["cordis.yml", *own])
        if self._mounted and real != layout.folder:
            shared = [mount for mount in self._mounts if mount.target.is_relative_to(layout.folder)]
            self._mounts += [
                Mount(each.source, real / each.target.relative_to(layout.folder)) for each in shared
            ]
        self._share_children(layout.folder.parent, [] if self._mounted else self._other_profiles())
        for path in (layout.home / "node_modules", layout.home / "package.json", *needed):
            self._provide(path)
        if Path(self._launch.cwd).is_relative_to(layout.home):
            files.private_dir(self._mirror(Path(self._launch.cwd)))

    def _other_profiles(self) -> list[str]:
        return [p.parent.name for p in self._layout.folder.parent.glob("*/package.json")]

    def _provide(self, path: Path) -> None:
        home = self._layout.home
        if path.is_relative_to(home) and path != home:
            if (top := path.relative_to(home).parts[0]) not in _PRIVATE:
                self._share(home / top)
        elif not self._mounted and path.is_file():
            with suppress(OSError):  # Only a row that says `../` needs it.
                files.private_dir(self._mirror(path.parent))
                self._mirror(path).symlink_to(path)

    def confinement(self) -> Confinement:
        hidden = [paths.state_dir()]
        if not self._mounted:
            hidden += [*(self._layout.home / name for name in _PRIVATE), *self._layout.env_files]
        else:  # The mount covers the home, but not what its links lead to.
            links = (self._layout.home / name for name in _PRIVATE)
            hidden += [link for link in links if link.is_symlink()]
        existing = tuple(path.resolve() for path in hidden if path.exists())
        return Confinement(self.root, Path(self._launch.cwd), existing, tuple(self._mounts))

    def environment(self) -> dict[str, str]:
        env = {k: v for k, v in self._launch.env.items() if not _DROPPED.fullmatch(k)}
        env |= credentials.dummies(env)
        if not self._mounted:  # The working folder's file can only be overridden.
            env = credentials.dummies(credentials.read_env(self._layout.env_files[1])) | env
        env |= dict.fromkeys(("HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA"), str(self._user))
        env |= dict.fromkeys(("TMPDIR", "TMP", "TEMP"), str(self._temporary))
        return env | {
            "DSH_HOME": str(self._home_for_dsh),
            "DSH_TELEMETRY_DISABLED": "1",
            "DSH_REBOUND_REHEARSAL": "1",
        }
