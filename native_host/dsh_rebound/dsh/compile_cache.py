"""Node's compile cache, which spares each boot the compiling of modules that have not changed.

Node checks each entry against the source, so DSH still runs the code that is on disk.
"""

import shutil
from pathlib import Path

from dsh_rebound import paths

_VARIABLE = "NODE_COMPILE_CACHE"
_LIMIT_BYTES = 100 << 20


def folder() -> Path:
    return paths.state_dir() / "compile-cache"


def applied_to(env: dict[str, str], *, wanted: bool) -> dict[str, str]:
    """A cache of the user's own is left alone."""
    theirs = {k: v for k, v in env.items() if (k, v) != (_VARIABLE, str(folder()))}
    return {_VARIABLE: str(folder())} | theirs if wanted else theirs


def prune() -> None:
    """Upgrades of DSH and of Node leave entries behind that nothing reads again."""
    if sum(file.stat().st_size for file in folder().rglob("*")) > _LIMIT_BYTES:
        shutil.rmtree(folder(), ignore_errors=True)
