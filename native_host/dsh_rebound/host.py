"""What the browser launches: a relay between native messaging and the keeper."""

import os
import sys
import threading
from typing import TYPE_CHECKING, BinaryIO, NoReturn

if TYPE_CHECKING:
    from dsh_rebound.client.connection import Connection

_sending = threading.Lock()


class _Stdout:
    """Frames go to the browser through `buffer`. Whatever is printed goes to its log."""

    def __init__(self, frames: BinaryIO) -> None:
        self.buffer = frames

    def __getattr__(self, name: str) -> object:
        return getattr(sys.stderr, name)


def _to_browser(text: bytes) -> None:
    import nativemessaging

    with _sending:
        nativemessaging.send_message_raw(text.decode())


def _relay_replies(keeper: "Connection") -> NoReturn:
    """Exit when the keeper has gone. The extension then reconnects, which starts a new keeper."""
    try:
        while True:
            _to_browser(keeper.receive())
    finally:
        os._exit(0)


def _relay() -> None:
    from dsh_rebound import client
    from dsh_rebound.base.errors import ReboundError
    from dsh_rebound.protocol import requests

    try:
        keeper = client.connect()
    except ReboundError as error:
        _to_browser(requests.failure(None, error))
        return
    import nativemessaging  # imported late, so that a new keeper starts sooner

    threading.Thread(target=_relay_replies, args=(keeper,), daemon=True).start()
    while head := sys.stdin.buffer.peek(4)[:4]:  # type: ignore[union-attr]
        length = int.from_bytes(head, sys.byteorder)
        if length > requests.MESSAGE_LIMIT:
            _to_browser(requests.failure(None, requests.too_large("The message")))
            left = length + 4
            while left and (skipped := sys.stdin.buffer.read(min(left, 1 << 16))):
                left -= len(skipped)
            continue
        try:
            keeper.send(nativemessaging.get_message_raw().encode())
        except UnicodeError:
            _to_browser(
                requests.failure(None, ReboundError("bad_message", "The message is not UTF-8."))
            )


def main() -> NoReturn:
    # Before any library is imported, so that none can print into the stream of frames.
    sys.stdout = _Stdout(os.fdopen(os.dup(1), "wb"))
    os.dup2(2, 1)
    try:
        _relay()
    except Exception:
        sys.excepthook(*sys.exc_info())
        os._exit(1)
    os._exit(0)
