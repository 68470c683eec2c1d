"""After an upgrade of the package, the first keeper upgrades what `install` had copied."""

from pathlib import Path

from dsh_rebound import __version__
from dsh_rebound.base.release import INSTALLED_AT
from dsh_rebound.dsh.api import bridge
from dsh_rebound.install import receipt


def bring_up_to_date() -> None:
    done = receipt.read()
    if not done.release or (done.release, done.installed_at) == (__version__, INSTALLED_AT):
        return
    from dsh_rebound.install import copies

    for home in map(Path, done.homes):
        copies.renew_keeper_command(home)
        if (bridge.folder(home) / "bridge").exists():
            copies.copy_bridge(home)
    copies.copy_extension()
    receipt.save(done)
