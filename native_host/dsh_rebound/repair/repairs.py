"""Repairing a profile that does not boot: safe mode and rollback."""

from contextlib import suppress
from pathlib import Path

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.dsh.process.command import Launch
from dsh_rebound.dsh.profile.credentials import known_secrets
from dsh_rebound.dsh.profile.layout import Layout
from dsh_rebound.protocol.verdict import Rollback
from dsh_rebound.repair.rollback import Config, LastGood
from dsh_rebound.repair.safe_mode import SafeMode


class Repairs:
    """It keeps nothing in memory, so one can be made for each call."""

    def __init__(self, launch: Launch, folder: Path) -> None:
        layout = Layout(launch)
        self._launch = launch
        self._safe, self._last_good = SafeMode(layout, folder), LastGood(layout, folder)

    def safe_mode(self) -> list[str]:
        """The plugins and bundles that are switched off, and the files that are set aside.

        Raises `damaged_state` if safe mode's record can't be read. Leaving safe mode clears that.
        """
        return self._safe.switched_off()

    def enter_safe_mode(self, blamed: list[str]) -> list[str]:
        return self._safe.enter(blamed, self.good_config())

    def leave_safe_mode(self) -> list[str]:
        """Gives the copies that were not put back. Raises `not_found` if safe mode is not on."""
        ended = self._safe.leave()
        if not ended.was_on:
            raise ReboundError("not_found", "Safe mode is not on.")
        if ended.lost:
            raise ReboundError("not_found", f"Safe mode has ended. {ended.leftovers()}")
        return ended.kept

    def rollback_preview(self) -> Rollback:
        return self._last_good.preview(self._safe.displaced(), known_secrets(self._launch))

    def rollback(self) -> None:
        """Ends safe mode too."""
        self._last_good.require_difference(self._safe.displaced())
        self._safe.leave()
        self._last_good.roll_back()

    def undo_rollback(self) -> list[str]:
        """Gives the paths of copies that hold edits made since the rollback."""
        return self._last_good.undo()

    def good_config(self) -> Config:
        with suppress(ReboundError):
            return self._last_good.config()
        return {}

    def remember(self, config: Config, late: set[str]) -> None:
        """Store the config as the last good one, less the `late` files, changed since the boot."""
        try:
            if self.safe_mode():
                return
        except ReboundError:  # Safe mode may be on.
            return
        booted = {path: text for path, text in config.items() if str(path) not in late}
        # An incomplete config is stored only if there is no older one.
        if booted == config or not self.good_config():
            self._last_good.remember(booted)
