"""DSH's output, from wherever it goes, in pages that fit a message."""

import asyncio
import os
from pathlib import Path
from weakref import WeakKeyDictionary

import msgspec

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.base.files import tail
from dsh_rebound.instance.instance import Instance
from dsh_rebound.mechanisms.commands import Argv, ask
from dsh_rebound.mechanisms.owner import Owner
from dsh_rebound.protocol.views import LogPage

_PAGE_BYTES = 256 << 10
_TAIL_BYTES = 32 << 10
_WINDOW_BYTES = 96_000
_KEPT_BYTES = 1 << 20


class Transcript(msgspec.Struct):
    """One growing text, out of sources that each show only their latest lines."""

    text: bytes = b""
    dropped: int = 0
    _windows: dict[str, list[bytes]] = {}

    def add(self, source: str, window: bytes) -> None:
        if len(window) > _WINDOW_BYTES:
            window = window[-_WINDOW_BYTES:].partition(b"\n")[2]
        old, new = self._windows.get(source, []), window.splitlines()
        if not window.endswith(b"\n"):
            del new[-1:]  # it is still being written
        while new and not new[-1].strip():
            new.pop()  # the empty part of a terminal
        shared = next(n for n in range(len(old), -1, -1) if old[len(old) - n :] == new[:n])
        self._windows[source] = new
        self.text += b"".join(line + b"\n" for line in new[shared:])
        if len(self.text) > _KEPT_BYTES:
            kept = self.text[-_KEPT_BYTES:].partition(b"\n")[2]
            self.text, self.dropped = kept, self.dropped + len(self.text) - len(kept)


_transcripts: WeakKeyDictionary[Instance, Transcript] = WeakKeyDictionary()


def _files(instance: Instance) -> list[str]:
    """Those that DSH writes to: its owner's, those it was redirected to, or ours."""
    process = instance.process
    if process.owner:
        return process.owner.log_files
    return process.started.output if process.started else []


def _end_of(path: str) -> bytes:
    try:
        with Path(path).open("rb") as file:
            return tail(file, _WINDOW_BYTES + 1)
    except OSError:
        return b""


async def _printed_by(owner: Owner, command: Argv) -> bytes:
    if owner.daemon and not owner.daemon.process():
        return b""
    try:
        return (await ask(command, owner.env, check=False)).encode()
    except ReboundError as error:
        return f"{error.message}\n".encode()


async def _transcript(instance: Instance, files: list[str]) -> Transcript:
    owner, transcript = instance.process.owner, _transcripts.setdefault(instance, Transcript())
    if owner:
        printed = await asyncio.gather(*(_printed_by(owner, command) for command in owner.logs))
        for command, window in zip(owner.logs, printed, strict=True):
            transcript.add(" ".join(command), window)
    for path in files:
        transcript.add(path, _end_of(path))
    return transcript


async def page(instance: Instance, cursor: int | None) -> LogPage:
    """Not yet redacted: that happens to every reply."""
    instance.process.last_launch()  # learns the secrets of a DSH that is down
    owner, files = instance.process.owner, _files(instance)
    if len(files) != 1:
        transcript = await _transcript(instance, files)
        source = ", ".join(files) or (owner.name if owner and owner.logs else "")
        size = transcript.dropped + len(transcript.text)
        start = max(_start(cursor, size), transcript.dropped)
        content = transcript.text[start - transcript.dropped :][:_PAGE_BYTES]
    else:
        try:
            with Path(files[0]).open("rb") as file:
                source, size = file.name, os.fstat(file.fileno()).st_size
                start = file.seek(_start(cursor, size))
                content = file.read(_PAGE_BYTES)
        except OSError:
            return LogPage("", "", 0, False)
    # Whole lines only: a secret that a page cut in two would not be recognised.
    end = content.rfind(b"\n") + 1 or (len(content) if len(content) == _PAGE_BYTES else 0)
    begin = content.find(b"\n") + 1 if cursor is None and start else 0
    text = content[begin:end].decode(errors="replace")
    return LogPage(source, text, start + end, start + len(content) < size)


def _start(cursor: int | None, size: int) -> int:
    if cursor is None:
        return max(0, size - _TAIL_BYTES)
    return cursor if cursor <= size else 0  # the log has been rotated
