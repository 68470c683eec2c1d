"""Starting DSH in a tmux pane with its old environment, which must not pass through arguments."""

import json
import os
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

from dsh_rebound.dsh.command import Launch
from dsh_rebound.processes import python_module

_SECONDS = 10


def hand_over(respawn: list[str], launch: Launch, port: int) -> int:
    with tempfile.TemporaryDirectory() as folder:
        pipe = Path(folder, "environment")
        os.mkfifo(pipe, 0o600)
        writer = threading.Thread(
            target=pipe.write_text, args=[json.dumps(launch.env)], daemon=True
        )
        writer.start()
        receiver = [*python_module("mechanisms.handover"), str(pipe), launch.cwd]
        command = [*respawn, *receiver, *launch.argv(port)]
        if code := subprocess.run(command, timeout=_SECONDS, check=False).returncode:
            return code
        writer.join(_SECONDS)
    return 0


def _receive(pipe: str, cwd: str, *command: str) -> None:
    environment = dict(os.environ)
    with suppress(FileNotFoundError):  # the user respawned the pane later
        environment = json.loads(Path(pipe).read_text())
    os.chdir(cwd)
    os.execve(command[0], command, environment)


if __name__ == "__main__":
    _receive(*sys.argv[1:])
