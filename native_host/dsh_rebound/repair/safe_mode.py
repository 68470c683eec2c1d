"""Starting without the plugins to blame. It is done in DSH's files, so any launcher gets it."""

from pathlib import Path

import msgspec

from dsh_rebound.base import files
from dsh_rebound.base.errors import ReboundError
from dsh_rebound.dsh.profile import patch_file
from dsh_rebound.dsh.profile.layout import (
    Layout,
    Profile,
    anonymous_id,
    plain_manifest,
    read_profile,
    valid_manifest,
    without_bundles,
)
from dsh_rebound.repair import swap

_MARKER = "safe-mode"


class _Record(msgspec.Struct):
    version: int = 1
    off: list[str] = []
    blocks: list[str] = []
    """The patch files that hold our rows."""
    swaps: list[swap.Swap] = []


def _readable(layout: Layout, path: Path, text: str | None) -> bool:
    if text is None:
        return path not in layout.overlays
    if path == layout.manifest:
        return valid_manifest(text)
    try:
        return not patch_file.is_blank(path, text)
    except ReboundError:
        return False


class SafeMode:
    def __init__(self, folder: Path) -> None:
        self._file = folder / "safe-mode.json"

    def _load(self) -> _Record:
        return files.load(self._file, _Record, 1) or _Record()

    def switched_off(self) -> list[str]:
        return self._load().off

    def displaced(self) -> dict[Path, str | None]:
        """The user's text of each file that leaving safe mode would put back."""
        swaps = reversed(self._load().swaps)
        return {Path(each.path): swap.original(each) for each in swaps if not swap.edited(each)}

    def enter(self, layout: Layout, blamed: list[str], good: dict[Path, str | None]) -> list[str]:
        """Adds to what is already off. If no name is one of the user's, all plugins go."""
        record = self._load()
        before = read_profile(layout)
        mended = False
        for path in (layout.manifest, *layout.patches):
            if not _readable(layout, path, patch_file.read(path)):
                plain = plain_manifest() if path == layout.manifest else "[]\n"
                self._swap(record, path, good.get(path) or plain, str(path))
                mended = True
        profile = read_profile(layout) if mended else before

        known = [n for n in blamed if profile.named(n) or n in profile.rows or n in profile.bundles]
        if known:
            ids = [each for name in known for each in profile.named(name) or [name]]
            bundles = set(known) & set(profile.bundles)
        elif mended and good:
            ids, bundles = [], set()  # The broken file explains it, and its stand-in has booted.
        else:
            ids, bundles = list(profile.plugins), set(profile.bundles)
        self._switch_off(record, layout, profile, ids, bundles)
        return record.off

    def _switch_off(
        self, record: _Record, layout: Layout, profile: Profile, ids: list[str], bundles: set[str]
    ) -> None:
        plugins = [profile.plugins[name] for name in ids if name in profile.plugins]
        # One of DSH's own plugins can't be done without, but the user's changes to it can.
        reconfigured = {name for name in ids if name not in profile.plugins}
        sources = {path for name in reconfigured for path, _ in profile.rows.get(name, ())}
        bundles |= {name for name, paths in profile.bundles.items() if sources.intersection(paths)}
        bundles |= {plugin.bundle for plugin in plugins if plugin.bundle and plugin.anonymous}
        for path in (layout.manifest, *layout.patches):
            text = new = patch_file.read(path)
            if text is not None and path == layout.manifest:
                new = without_bundles(text, bundles)
            elif text is not None:
                if any(plugin.anonymous and plugin.origin == path for plugin in plugins):
                    new = patch_file.with_ids(path, text, anonymous_id)
                new = patch_file.without(path, new, lambda row: str(row.get("id")) in reconfigured)
            if new != text:
                self._swap(record, path, new)

        record.off = list(dict.fromkeys([*record.off, *ids, *sorted(bundles)]))
        last = layout.patches[-1]  # Its rows outrank all others.
        mentioned = {path for plugin in plugins for path, _ in profile.rows[plugin.id]}
        path = last if mentioned.intersection(layout.overlays) else layout.home_patch
        record.blocks = list(dict.fromkeys([*record.blocks, str(path)]))
        files.save(self._file, record)
        ours = patch_file.own_rows(path, patch_file.read(path))
        earlier = [row["id"] for row in ours if row[patch_file.MARKER] == _MARKER]
        names = dict.fromkeys([*earlier, *(plugin.id for plugin in plugins)])
        patch_file.add_block(path, _MARKER, [{"id": name, "disabled": True} for name in names])

    def _swap(self, record: _Record, path: Path, text: str | None, *labels: str) -> None:
        record.swaps.append(swap.prepare(path, text))
        record.off += labels
        files.save(self._file, record)
        swap.apply(record.swaps[-1], text)

    def leave(self) -> list[str]:
        """Gives the copies that were not put back, because the user edited their stand-ins."""
        record = self._load()
        for path in map(Path, record.blocks):
            if patch_file.own_rows(path, patch_file.read(path)):
                patch_file.remove_block(path, _MARKER)
        left = []
        for each in reversed(record.swaps):
            if swap.restorable(each) and not swap.edited(each):
                swap.restore(each)
            elif each.kept_as and swap.restorable(each):
                left.append(each.kept_as)
        try:
            self._file.unlink(missing_ok=True)
        except OSError as error:
            raise ReboundError("disk", f"Could not remove {self._file}: {error}") from error
        return left
