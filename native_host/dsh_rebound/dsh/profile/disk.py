"""Reading files so that "has any of it changed?" later costs one `stat` each."""

import hashlib
import os
import re
import stat
import time
from pathlib import Path

import msgspec

_Signature = tuple[int, int, int, int, int] | None
_LARGEST_READ = 8 << 20
_SCRIPTS = (".js", ".mjs", ".cjs", ".ts", ".mts", ".cts")
_RELATIVE_IMPORT = re.compile(
    rb"""(?:from|import|require)\s?\(?\s*["'`](\.\.?/[^"'`\n\0$]{1,200})"""
)


class Content(msgspec.Struct, frozen=True):
    digest: str
    imports: tuple[str, ...] = ()


def digest(data: bytes | str) -> str:
    raw = data.encode(errors="backslashreplace") if isinstance(data, str) else data
    return hashlib.blake2b(raw, digest_size=12).hexdigest()


def _signature(path: str) -> _Signature:
    try:
        found = os.stat(path)  # noqa: PTH116 - the hot loop of a cached verdict
    except (OSError, ValueError):
        return None
    # The change time, unlike the modification time, can't be set back by an unpacker or a copy.
    changed = found.st_mtime_ns if os.name == "nt" else found.st_ctime_ns
    return changed, found.st_mtime_ns, found.st_size, found.st_ino, found.st_mode


def _just_written(signature: _Signature) -> bool:
    """A second write within one tick of the file system's clock would leave the same times."""
    if signature is None:
        return False
    tick = 2e9 if signature[0] % 10**9 == 0 else 2e7
    return abs(time.time_ns() - signature[0]) < tick


class Disk:
    """One pass over the disk. It reuses what an earlier pass read of files that stayed the same."""

    def __init__(self, earlier: "Disk | None" = None) -> None:
        self.seen: dict[str, _Signature] = {}
        self._just_written: set[str] = set()
        self._contents: dict[str, tuple[_Signature, Content]] = {}
        self._known = earlier._contents if earlier else {}

    def look(self, path: Path | str) -> _Signature:
        name = str(path)
        if name not in self.seen:
            self.seen[name] = _signature(name)
            if _just_written(self.seen[name]):
                self._just_written.add(name)
        return self.seen[name]

    def changed(self) -> bool:
        return any(_signature(path) != signature for path, signature in self.seen.items())

    def still_valid(self) -> bool:
        return not self._just_written and not self.changed()

    def changed_at(self, path: Path | str) -> float:
        """When the file last changed. For a missing one, when its nearest folder last changed."""
        found = self.look(path)
        for parent in () if found else Path(path).parents:
            if found := _signature(str(parent)):
                break
        return found[0] / 1e9 if found else 0

    def content(self, path: Path | str) -> Content | None:
        name = str(path)
        signature = self.look(name)
        if signature is None or not stat.S_ISREG(signature[4]):
            return None
        known = self._contents.get(name) or self._known.get(name)
        content = known[1] if known and known[0] == signature else self._read(name, signature)
        if name not in self._just_written:
            self._contents[name] = signature, content
        return content

    @staticmethod
    def _read(name: str, signature: tuple[int, ...]) -> Content:
        try:
            if signature[2] > _LARGEST_READ:
                return Content(digest(repr(signature[1:3])))
            data = Path(name).read_bytes()
        except OSError:
            return Content("unreadable")
        found = set(_RELATIVE_IMPORT.findall(data)) if name.endswith(_SCRIPTS) else ()
        folder = Path(name).parent
        imports = (os.path.normpath(folder / each.decode(errors="replace")) for each in found)
        return Content(digest(data), tuple(sorted(imports)))

    def imported(self, entries: list[str], limit: int) -> list[str]:
        """The given files and those they import by relative path, missing ones included."""
        found = dict.fromkeys(entries)
        queue = list(found)
        for name in queue:
            content = self.content(name)
            for target in content.imports if content else ():
                guesses = () if self.content(target) else (f"{target}.js", f"{target}/index.js")
                for each in (target, *guesses):
                    if each not in found and len(found) < limit:
                        found[each] = None
                        queue.append(each)
        return queue

    def scripts_under(self, root: Path, limit: int) -> list[str]:
        """The scripts in a folder, shallowest first. Data files change as a plugin runs."""
        found: list[str] = []
        folders = [root]
        for folder in folders:
            self.look(folder)
            try:
                children = sorted(os.scandir(folder), key=lambda child: child.name)
            except OSError:
                continue
            for child in children:
                if len(found) + len(folders) >= limit:
                    return found
                if child.name.startswith(".") or child.name == "node_modules":
                    continue
                if child.is_dir(follow_symlinks=False):
                    folders.append(Path(child.path))
                elif child.name.endswith((*_SCRIPTS, ".node", ".wasm")):
                    found.append(child.path)
        return found
