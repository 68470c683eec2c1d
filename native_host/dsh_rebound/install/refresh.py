"""After an upgrade of the package, the first keeper upgrades what `install` had copied."""

from pathlib import Path

from dsh_rebound import __version__, files
from dsh_rebound.dsh import bridge
from dsh_rebound.install import receipt


def bring_up_to_date() -> None:
    done = receipt.read()
    if done.release in ("", __version__):
        return
    from dsh_rebound.install import copies

    copies.copy_extension()
    for home in map(Path, done.homes):
        if (bridge.folder(home) / "bridge").exists():
            copies.copy_bridge(home)
    done.release = __version__
    files.save(receipt.path(), done)
