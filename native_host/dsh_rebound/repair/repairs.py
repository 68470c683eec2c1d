"""The ways back from a profile that does not boot: safe mode and rollback."""

from contextlib import suppress
from functools import cached_property
from pathlib import Path

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.dsh.process.command import Launch
from dsh_rebound.dsh.profile.credentials import known_secrets
from dsh_rebound.dsh.profile.layout import Layout
from dsh_rebound.protocol.verdict import Rollback
from dsh_rebound.repair.rollback import Config, LastGood
from dsh_rebound.repair.safe_mode import SafeMode


class Repairs:
    """All that it knows is on the disk."""

    def __init__(self, launch: Launch, folder: Path) -> None:
        self._launch, self._folder, self._safe = launch, folder, SafeMode(folder)

    @cached_property
    def _last_good(self) -> LastGood:
        """Not made up front: every overview asks for `safe_mode`, which needs no layout."""
        return LastGood(Layout(self._launch), self._folder)

    def safe_mode(self) -> list[str]:
        """The plugins that are switched off and the files that are set aside."""
        return self._safe.switched_off()

    def enter_safe_mode(self, blamed: list[str]) -> list[str]:
        return self._safe.enter(Layout(self._launch), blamed, self.good_config())

    def leave_safe_mode(self) -> list[str]:
        """Gives the paths of files left aside, because their stand-ins were edited."""
        return self._safe.leave()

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
        """As the last good one. The `late` files were changed after the boot had begun."""
        booted = {path: text for path, text in config.items() if str(path) not in late}
        # Part of a config is better than nothing, but no match for an older one that is whole.
        if not self.safe_mode() and (booted == config or not self.good_config()):
            self._last_good.remember(booted)
