"""The keeper's process. There is one at a time."""

import gc
import sys
from contextlib import suppress

import filelock

from dsh_rebound.base import paths


def main() -> None:
    # An older keeper may be just leaving. One that loses the race for the lock has loaded little.
    with suppress(filelock.Timeout), filelock.FileLock(paths.keeper_lock(), 1):
        gc.disable()  # a click may be waiting, and imports leave no garbage
        sys.modules["httpx._main"] = None  # type: ignore[assignment]  # its command line is slow to import
        from dsh_rebound.keeper import daemon

        gc.freeze()
        gc.enable()
        daemon.run()


if __name__ == "__main__":
    main()
