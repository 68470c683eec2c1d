"""Finding the native host, and trying it as a browser would."""

import importlib.metadata
import json
import subprocess
import sys
import threading
from pathlib import Path

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.protocol import requests

_PROGRAM = "dsh-rebound-host"
_SECONDS = 30


def host_program() -> Path:
    """The installer's script for it, whose path stays when the package or Python is upgraded."""
    for file in importlib.metadata.files("dsh-rebound") or ():
        if file.name.removesuffix(".exe") == _PROGRAM:
            return Path(file.locate()).parent.resolve() / file.name
    raise ReboundError("install_failed", f"`{_PROGRAM}` is missing. Install the package again.")


def prove(host: Path) -> None:
    request = json.dumps({"v": requests.VERSION, "id": 1, "op": "config"}).encode()
    try:
        with subprocess.Popen([host], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
            assert child.stdin and child.stdout
            deadline = threading.Timer(_SECONDS, child.kill)
            deadline.start()
            try:
                child.stdin.write(len(request).to_bytes(4, sys.byteorder) + request)
                child.stdin.flush()
                length = int.from_bytes(child.stdout.read(4), sys.byteorder)
                reply = json.loads(child.stdout.read(min(length, requests.MESSAGE_LIMIT)))
            finally:
                deadline.cancel()
                child.kill()
    except (OSError, ValueError) as error:
        raise ReboundError(
            "install_failed", f"The host {host} does not answer ({error})."
        ) from error
    if not reply["ok"]:
        raise ReboundError("install_failed", reply["error"]["message"])
