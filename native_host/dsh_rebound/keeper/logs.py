"""DSH's output, from wherever it goes, in pages that fit a message."""

import os
from contextlib import suppress
from pathlib import Path

from dsh_rebound.keeper.instance import Instance
from dsh_rebound.keeper.views import LogPage
from dsh_rebound.mechanisms.owner import run
from dsh_rebound.redact import redact, secrets_of

_PAGE_BYTES = 256 << 10
_TAIL_BYTES = 32 << 10


def _file(instance: Instance) -> Path | None:
    """The file that DSH writes to: its owner's, the one it was redirected to, or ours."""
    journal = instance.journal
    if journal.owner:
        return Path(journal.owner.log_file) if journal.owner.log_file else None
    if journal.pid and journal.pid.process():
        with suppress(OSError):
            if (output := Path(f"/proc/{journal.pid.number}/fd/1").readlink()).is_file():
                return output
    return instance.log


async def page(instance: Instance, cursor: int | None) -> LogPage:
    owner, path = instance.journal.owner, _file(instance)
    if owner and owner.logs:
        source, whole = owner.name, (await run(owner.logs, owner.env, check=False)).encode()
        size = len(whole)
        start = _start(cursor, size)
        content = whole[start : start + _PAGE_BYTES]
    else:
        try:
            with (path or instance.log).open("rb") as file:
                source, size = file.name, os.fstat(file.fileno()).st_size
                start = file.seek(_start(cursor, size))
                content = file.read(_PAGE_BYTES)
        except OSError:
            return LogPage("", "", 0, False)
    # Whole lines only: a secret that a page cut in two would not be recognised.
    end = content.rfind(b"\n") + 1 or (len(content) if len(content) == _PAGE_BYTES else 0)
    begin = content.find(b"\n") + 1 if cursor is None and start else 0
    secrets = secrets_of(instance.launch.env if instance.launch else {})
    text = redact(content[begin:end].decode(errors="replace"), secrets)
    return LogPage(source, text, start + end, start + len(content) < size)


def _start(cursor: int | None, size: int) -> int:
    if cursor is None:
        return max(0, size - _TAIL_BYTES)
    return cursor if cursor <= size else 0  # the log has been rotated
