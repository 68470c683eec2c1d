"""The last config that booted, and the way back to it.

Patch files can hold API keys, so the copy stays in DSH's home and not among our own state.
"""

import difflib
from pathlib import Path

import msgspec

from dsh_rebound.base import files
from dsh_rebound.base.errors import ReboundError
from dsh_rebound.base.redact import redact
from dsh_rebound.dsh.profile import patch_file
from dsh_rebound.dsh.profile.layout import Layout, essence
from dsh_rebound.protocol.verdict import Rollback
from dsh_rebound.repair import swap

Config = dict[Path, str | None]
_LONGEST_DIFF = 40_000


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
        self._undo = folder / "undo-rollback.json"

    def config(self) -> Config:
        snapshot = files.load(self._snapshot, _Snapshot, 1)
        return {
            Path(path): None if raw is None else raw.decode(errors="surrogateescape")
            for path, raw in (snapshot.files.items() if snapshot else ())
            if Path(path) in self._layout.config  # never a path that the file alone vouches for
        }

    def remember(self, config: Config) -> None:
        texts = {str(path): swap.users_part(path, text) for path, text in config.items()}
        raw = {k: v if v is None else v.encode(errors="surrogateescape") for k, v in texts.items()}
        files.save(self._snapshot, _Snapshot(1, raw))

    def _differences(self, displaced: Config) -> dict[Path, tuple[str | None, str | None]]:
        found = {}
        for path, good in self.config().items():
            now = swap.users_part(path, displaced.get(path, patch_file.read(path)))
            if essence(self._layout, path, now) != essence(self._layout, path, good):
                found[path] = now, good
        return found

    def preview(self, displaced: Config, secrets: list[str]) -> Rollback:
        """`displaced` stands in for the files that safe mode has set aside."""
        differences = self._differences(displaced)
        diff = "".join(
            f"{line}\n"
            for path, (now, good) in differences.items()
            for line in difflib.unified_diff(
                _lines(now), _lines(good), f"{path} (now)", f"{path} (last good)", lineterm=""
            )
        )
        diff = redact(diff, secrets)
        if len(diff) > _LONGEST_DIFF:
            diff = diff[:_LONGEST_DIFF] + "\n[the rest is left out]\n"
        return Rollback(diff, bool(differences), self._undo.exists())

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
        for each, text in zip(swaps, good.values(), strict=True):
            swap.apply(each, text)

    def undo(self) -> list[str]:
        """Gives the copies in which edits made since the rollback were kept."""
        record = files.load(self._undo, _Undo, 1)
        if record is None:
            raise ReboundError("not_found", "There is no rollback to undo.")
        if gone := [each.kept_as for each in record.swaps if not swap.restorable(each)]:
            raise ReboundError("not_found", f"The rollback can't be undone: {gone[0]} is gone.")
        kept = [swap.keep(Path(each.path)) for each in record.swaps if swap.edited(each)]
        for each in record.swaps:
            swap.restore(each)
        patch_file.write(self._undo, None)
        return [str(path) for path in kept if path]
