"""Starting without the plugins to blame. It is done in DSH's files, so any launcher gets it.

A plugin is switched off by a marked row, which needs no record. Anything else takes another version
of a file, and a record says which copy to put back.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from dsh_rebound.base import files
from dsh_rebound.base.errors import ReboundError
from dsh_rebound.dsh.api import bridge
from dsh_rebound.dsh.profile import patch_file
from dsh_rebound.dsh.profile.layout import (
    PATCH_NAME,
    Layout,
    Profile,
    anonymous_id,
    plain_manifest,
    read_profile,
    valid_manifest,
    without_bundles,
)
from dsh_rebound.repair import records, swap

_MARKER = "safe-mode"
_OLD_RECORD = "safe-mode.json"
_HOME_NOTE = "safe-mode-home.json"
_IF_DAMAGED = "Run `dsh-rebound rollback --leave-safe-mode` to end safe mode and clear this."


class _Record(msgspec.Struct):
    version: int = 1
    off: list[str] = []
    """The plugins, bundles and files that the swaps take out of use."""
    blocks: list[str] = []
    """The patch files that hold our rows."""
    swaps: list[swap.Swap] = []


class _HomeNote(msgspec.Struct):
    """Tells `uninstall` of a home that has no bridge and whose DSH is not running."""

    version: int
    home: str


class Ended(msgspec.Struct):
    was_on: bool = False
    kept: list[str] = []
    """The copies that were not put back."""
    lost: list[str] = []
    """The files that were not put back because their copies are gone."""

    def leftovers(self) -> str:
        """A sentence for each file that is not as it was before safe mode."""
        lost = [f"{path} could not be put back: its copy is gone." for path in self.lost]
        return " ".join([*lost, *(f"The copy {path} was not put back." for path in self.kept)])


def _readable(layout: Layout, path: Path, text: str | None) -> bool:
    if text is None:
        return path not in layout.overlays
    if path == layout.manifest:
        return valid_manifest(text)
    try:
        return not patch_file.is_blank(path, text)
    except ReboundError:
        return False


def _marked_ids(path: Path) -> list[str]:
    with suppress(ReboundError):
        text = patch_file.read(path)
        if text and _MARKER in text:  # Spares every overview the parsing.
            rows = patch_file.own_rows(path, text)
            return [str(row.get("id")) for row in rows if row[patch_file.MARKER] == _MARKER]
    return []


def _remove_rows(path: Path) -> None:
    text = patch_file.read(path)
    try:
        patch_file.remove_block(path, _MARKER)
    except ReboundError as error:
        if text is None or error.code == "disk":
            raise
        if _marked_ids(path):  # The file is broken, which may be why safe mode was entered.
            patch_file.write(path, patch_file.without_own_lines(text, _MARKER))
        if _marked_ids(path):
            raise


def _merged(found: list[_Record]) -> _Record:
    return _Record(
        off=list(dict.fromkeys(name for each in found if each.swaps for name in each.off)),
        blocks=list(dict.fromkeys(path for each in found for path in each.blocks)),
        swaps=list(dict.fromkeys(one for each in found for one in each.swaps)),
    )


def _leave(record_files: list[Path], patches: list[Path], manifests: list[Path]) -> Ended:
    found, damaged = [], False
    for file in record_files:
        try:
            found.append(files.load(file, _Record, 1))
        except ReboundError as error:
            if error.code != "damaged_state":
                raise
            damaged = True
    record = _merged([each for each in found if each])
    marked = [path for path in patches if _marked_ids(path)]
    ended = Ended(was_on=damaged or bool(record.swaps))
    for each in reversed(record.swaps):
        unedited = not swap.edited(each)
        if swap.restorable(each) and unedited:
            swap.restore(each)
        elif unedited:
            ended.lost.append(each.path)
        elif each.kept_as and swap.restorable(each):
            ended.kept.append(each.kept_as)
    # After the copies, because a copy of a broken file can hold marked rows too.
    for path in dict.fromkeys([*marked, *map(Path, record.blocks)]):
        ended.was_on |= path in marked or bool(_marked_ids(path))
        _remove_rows(path)
    if damaged or (marked and not any(found)):  # Nothing says which copies are safe mode's.
        ended.kept = swap.copies_of([*manifests, *patches])
    records.remove(*record_files)
    return ended


def leave_everywhere(homes: Iterable[Path], folders: list[Path]) -> list[Ended]:
    """End safe mode in every profile of these homes, and of those that the state folders name."""
    known = list(homes)
    for folder in folders:
        with suppress(ReboundError):
            if note := files.load(folder / _HOME_NOTE, _HomeNote, 1):
                known.append(Path(note.home))
    ended = [_leave([folder / _OLD_RECORD], [], []) for folder in folders]
    for home in dict.fromkeys(known):
        # Profiles share the home's patch file, so their swaps are undone from newest to oldest.
        stored = sorted(bridge.folder(home).glob("safe-mode-*.json"), key=os.path.getmtime)
        patches = [home / PATCH_NAME, *home.glob(f"profiles/*/{PATCH_NAME}")]
        ended.append(_leave(stored, patches, list(home.glob("profiles/*/package.json"))))
    records.remove(*(folder / _HOME_NOTE for folder in folders))
    return [each for each in ended if each.was_on]


class SafeMode:
    def __init__(self, layout: Layout, folder: Path) -> None:
        self._layout = layout
        self._file = layout.ours / f"safe-mode-{layout.name}.json"
        self._old_file, self._home_note = folder / _OLD_RECORD, folder / _HOME_NOTE

    def _load(self) -> _Record:
        found = (records.load(file, _Record, _IF_DAMAGED) for file in (self._old_file, self._file))
        return _merged([each for each in found if each])

    def _save(self, record: _Record) -> None:
        files.save(self._file, record)
        records.remove(self._old_file)

    def switched_off(self) -> list[str]:
        record = self._load()
        patches = dict.fromkeys([*self._layout.patches, *map(Path, record.blocks)])
        rows = (name for path in patches for name in _marked_ids(path))
        return list(dict.fromkeys([*record.off, *rows]))

    def displaced(self) -> dict[Path, str | None]:
        """The user's text of each file that leaving safe mode would put back."""
        with suppress(ReboundError):  # With a damaged record, none is put back.
            swaps = (each for each in reversed(self._load().swaps) if swap.restorable(each))
            return {Path(each.path): swap.original(each) for each in swaps if not swap.edited(each)}
        return {}

    def enter(self, blamed: list[str], good: dict[Path, str | None]) -> list[str]:
        """Adds to what is already off. If no blamed name is known, all plugins go off."""
        record, layout = self._load(), self._layout
        files.save(self._home_note, _HomeNote(1, str(layout.home)))
        replaced = False
        for path in (layout.manifest, *layout.patches):
            if not _readable(layout, path, patch_file.read(path)):
                plain = plain_manifest() if path == layout.manifest else "[]\n"
                self._swap(record, path, good.get(path) or plain, str(path))
                replaced = True
        profile = read_profile(layout)

        known = [n for n in blamed if profile.named(n) or n in profile.rows or n in profile.bundles]
        if known:
            ids = [each for name in known for each in profile.named(name) or [name]]
            bundles = set(known) & set(profile.bundles)
        elif replaced and good:
            ids, bundles = [], set()  # The broken file is the cause, and is replaced.
        else:
            ids, bundles = list(profile.plugins), set(profile.bundles)
        self._switch_off(record, profile, ids, bundles)
        return self.switched_off()

    def _switch_off(
        self, record: _Record, profile: Profile, ids: list[str], bundles: set[str]
    ) -> None:
        layout = self._layout
        plugins = [profile.plugins[name] for name in ids if name in profile.plugins]
        # DSH needs its own plugins, so for those only the user's changes are taken out.
        reconfigured = {name for name in ids if name not in profile.plugins}
        sources = {path for name in reconfigured for path, _ in profile.rows.get(name, ())}
        bundles |= {name for name, paths in profile.bundles.items() if sources.intersection(paths)}
        bundles |= {plugin.bundle for plugin in plugins if plugin.bundle and plugin.anonymous}
        labels = [*sorted(reconfigured), *sorted(bundles)]
        for path in (layout.manifest, *layout.patches):
            text = new = patch_file.read(path)
            if text is not None and path == layout.manifest:
                new = without_bundles(text, bundles)
            elif text is not None:
                if any(plugin.anonymous and plugin.origin == path for plugin in plugins):
                    new = patch_file.with_ids(path, text, anonymous_id)
                new = patch_file.without(path, new, lambda row: str(row.get("id")) in reconfigured)
            if new != text:
                self._swap(record, path, new, *labels)

        last = layout.patches[-1]  # Its rows override all others.
        mentioned = {path for plugin in plugins for path, _ in profile.rows[plugin.id]}
        path = last if mentioned.intersection(layout.overlays) else layout.home_patch
        record.blocks = list(dict.fromkeys([*record.blocks, str(path)]))
        self._save(record)
        names = dict.fromkeys([*_marked_ids(path), *(plugin.id for plugin in plugins)])
        patch_file.add_block(path, _MARKER, [{"id": name, "disabled": True} for name in names])

    def _swap(self, record: _Record, path: Path, text: str | None, *labels: str) -> None:
        record.swaps.append(swap.prepare(path, text))
        record.off = list(dict.fromkeys([*record.off, *labels]))
        self._save(record)
        swap.apply(record.swaps[-1], text)

    def leave(self) -> Ended:
        ended = _leave([self._old_file, self._file], self._layout.patches, [self._layout.manifest])
        records.remove(self._home_note)
        return ended
