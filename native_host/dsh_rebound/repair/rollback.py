"""Storing the last config that booted, and rolling back to it.

Patch files can hold API keys, so the copy stays in DSH's home and not among our own state.
"""

import difflib
from pathlib import Path

import msgspec

from dsh_rebound.base import files
from dsh_rebound.base.errors import ReboundError
from dsh_rebound.base.redact import redact
from dsh_rebound.dsh.profile import patch_file
from dsh_rebound.dsh.profile.layout import Layout, comparable_text
from dsh_rebound.protocol.verdict import Rollback
from dsh_rebound.repair import records, swap

Config = dict[Path, str | None]
_LONGEST_DIFF = 40_000
_IF_SNAPSHOT_DAMAGED = "The next good boot replaces it. Until then, use `dsh-rebound start --safe`."


class _Snapshot(msgspec.Struct):
    version: int
    files: dict[str, bytes | None]


class _Undo(msgspec.Struct):
    version: int
    swaps: list[swap.Swap]


def _lines(text: str | None) -> list[str]:
    return (text or "").encode(errors="replace").decode().splitlines()


class LastGood:
    def __init__(self, layout: Layout, folder: Path) -> None:
        self._layout = layout
        self._snapshot = layout.ours / f"last-good-{layout.name}.json"
        self._undo = layout.ours / f"undo-rollback-{layout.name}.json"
        self._old_undo = folder / "undo-rollback.json"

    def config(self) -> Config:
        snapshot = records.load(self._snapshot, _Snapshot, _IF_SNAPSHOT_DAMAGED)
        return {
            Path(path): None if raw is None else raw.decode(errors="surrogateescape")
            for path, raw in (snapshot.files.items() if snapshot else ())
            if Path(path) in self._layout.config  # An edited snapshot can't name other files.
        }

    def remember(self, config: Config) -> None:
        texts = {str(path): swap.users_part(path, text) for path, text in config.items()}
        raw = {k: v if v is None else v.encode(errors="surrogateescape") for k, v in texts.items()}
        files.save(self._snapshot, _Snapshot(1, raw))

    def _differences(self, displaced: Config) -> dict[Path, tuple[str | None, str | None]]:
        found = {}
        for path, good in self.config().items():
            now = swap.users_part(path, displaced.get(path, patch_file.read(path)))
            if comparable_text(self._layout, path, now) != comparable_text(
                self._layout, path, good
            ):
                found[path] = now, good
        return found

    def preview(self, displaced: Config, secrets: list[str]) -> Rollback:
        """`displaced` holds the user's text of the files that safe mode has set aside."""
        can_undo = self._undo.exists() or self._old_undo.exists()
        try:
            differences = self._differences(displaced)
        except ReboundError as error:  # The report that shows this is needed all the same.
            return Rollback(f"{error.message}\n", False, can_undo)
        diff = "".join(
            f"{line}\n"
            for path, (now, good) in differences.items()
            for line in difflib.unified_diff(
                _lines(now), _lines(good), f"{path} (now)", f"{path} (last good)", lineterm=""
            )
        )
        cut = len(diff) > _LONGEST_DIFF
        diff = redact(diff[: 2 * _LONGEST_DIFF], secrets)
        if cut:
            diff = diff[:_LONGEST_DIFF] + "\n[the rest is left out]\n"
        return Rollback(diff, bool(differences), can_undo)

    def require_difference(self, displaced: Config) -> None:
        if not self.config():
            raise ReboundError("not_found", "No boot of this profile has been verified yet.")
        if not self._differences(displaced):
            raise ReboundError(
                "not_found",
                "The config is already the last good one. If a plugin's code is at fault, "
                "start in safe mode.",
            )

    def roll_back(self) -> None:
        good = {path: text for path, (_, text) in self._differences({}).items()}
        swaps = [swap.prepare(path, text) for path, text in good.items()]
        files.save(self._undo, _Undo(1, swaps))
        records.remove(self._old_undo)
        for each, text in zip(swaps, good.values(), strict=True):
            swap.apply(each, text)

    def _load_undo(self) -> _Undo | None:
        """A damaged record is reported once, and removed."""
        try:
            return files.load(self._undo, _Undo, 1) or files.load(self._old_undo, _Undo, 1)
        except ReboundError as error:
            if error.code != "damaged_state":
                raise
            records.remove(self._undo, self._old_undo)
            copies = ", ".join(swap.copies_of(self._layout.config)) or "none is left"
            advice = f"To undo the rollback, put back the copies of your files by hand: {copies}."
            raise ReboundError(error.code, f"{error.message} {advice}") from error

    def undo(self) -> list[str]:
        """Gives the copies in which edits made since the rollback were kept."""
        record = self._load_undo()
        if record is None:
            raise ReboundError("not_found", "There is no rollback to undo.")
        if gone := [each.kept_as for each in record.swaps if not swap.restorable(each)]:
            raise ReboundError("not_found", f"The rollback can't be undone: {gone[0]} is gone.")
        kept = [swap.copy_beside(Path(each.path)) for each in record.swaps if swap.edited(each)]
        for each in record.swaps:
            swap.restore(each)
        records.remove(self._undo, self._old_undo)
        return [str(path) for path in kept if path]
