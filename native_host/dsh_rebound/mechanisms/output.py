"""The output of a relaunched DSH: logged without secrets, while its token goes to the keeper."""

import logging
import threading
from contextlib import suppress
from logging.handlers import RotatingFileHandler
from subprocess import Popen
from typing import IO

from dsh_rebound import client
from dsh_rebound.base.errors import ReboundError
from dsh_rebound.base.redact import redact
from dsh_rebound.dsh.process.boot_output import announced_token
from dsh_rebound.dsh.process.command import Launch
from dsh_rebound.dsh.profile.credentials import SecretWatch
from dsh_rebound.protocol import requests

BEGINS = "--- dsh-rebound started DSH"
_LOG_BYTES = 8 << 20
_LINE_BYTES = 1 << 20


def _hand_in(url: str) -> None:
    with suppress(ReboundError):
        client.ask(requests.Attach(url=url))


def keep_output(dsh: Popen[bytes], launch: Launch, url: str, log: str) -> int:
    """Returns DSH's exit code as a shell would give it."""
    handler = RotatingFileHandler(log, maxBytes=_LOG_BYTES, backupCount=1, encoding="utf-8")
    secrets = SecretWatch()
    secrets.include(launch)

    def write(text: str) -> None:
        handler.handle(logging.makeLogRecord({"msg": text}))

    def copy(output: IO[bytes]) -> None:
        while line := output.readline(_LINE_BYTES).decode(errors="replace"):
            if token := announced_token(line):
                login = f"{url}?token={token}"
                threading.Thread(target=_hand_in, args=(login,), daemon=True).start()
            write(redact(line.rstrip(), secrets()))

    write(f"{BEGINS} as process {dsh.pid}")
    copier = threading.Thread(target=copy, args=(dsh.stdout,), daemon=True)
    copier.start()
    code = dsh.wait()
    copier.join(0.5)  # a child of DSH may hold the pipe for ever
    code = 128 - code if code < 0 else code
    write(f"--- DSH exited with code {code}")
    return code
