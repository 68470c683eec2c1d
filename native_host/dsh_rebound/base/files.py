"""Private files that are replaced whole or not at all."""

import json
import os
import tempfile
from pathlib import Path
from typing import IO, TypeVar

import msgspec

from dsh_rebound.base.errors import ReboundError

T = TypeVar("T")


class _Versioned(msgspec.Struct):
    version: int


def private_dir(path: Path) -> Path:
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path


def replace(path: Path, content: bytes, *, durable: bool = True, mode: int = 0o600) -> None:
    """Write through any symbolic link. `durable` also survives a power cut."""
    path = path.resolve()
    try:
        handle, name = tempfile.mkstemp(dir=private_dir(path.parent), prefix=f".{path.name}.")
        draft = Path(name)
        try:
            with os.fdopen(handle, "wb") as file:
                file.write(content)
                if durable:
                    file.flush()
                    os.fsync(handle)
            draft.chmod(mode)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise ReboundError("disk", f"Could not write {path}: {error.strerror}.") from error


def tail(file: IO[bytes], size: int) -> bytes:
    file.seek(max(0, file.seek(0, os.SEEK_END) - size))
    return file.read(size)


def contents(folder: Path) -> dict[Path, bytes]:
    return {f.relative_to(folder): f.read_bytes() for f in folder.rglob("*") if f.is_file()}


def mirror(source: Path, target: Path) -> None:
    """Only what differs is written: DSH and the browser both watch file times."""
    wanted, present = contents(source), contents(target)
    for name, content in wanted.items():
        if present.get(name) != content:
            replace(target / name, content, durable=False, mode=0o644)
    for name in present.keys() - wanted.keys():
        (target / name).unlink()


def save(path: Path, value: msgspec.Struct, *, durable: bool = True) -> None:
    """In Python's own JSON, which keeps the bytes of a path or a name that is not UTF-8."""
    text = json.dumps(msgspec.to_builtins(value), separators=(",", ":"))
    replace(path, text.encode(), durable=durable)


def load(path: Path, kind: type[T], version: int) -> T | None:
    """Read a stored format, or None if there is no such file. A damaged one is left as it is."""
    try:
        stored = json.loads(path.read_text(encoding="utf-8-sig"))
        if msgspec.convert(stored, _Versioned).version > version:
            raise ReboundError(
                "version_mismatch", f"{path} was written by a newer dsh-rebound. Upgrade this one."
            )
        return msgspec.convert(stored, kind)
    except FileNotFoundError:
        return None
    except (OSError, ValueError, RecursionError, msgspec.DecodeError) as error:
        raise ReboundError("damaged_state", f"{path} is damaged ({error}).") from error
