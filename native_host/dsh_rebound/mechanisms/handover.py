"""Starting DSH in a tmux pane with its old environment, which must not pass through arguments.

The pane runs this file as a script, and the user waits for it: it imports next to nothing.
"""

import marshal
import os
import sys

_SECONDS = 10
_OF_THE_PANE = ("TMUX", "TMUX_PANE", "TERM")


def hand_over(respawn: list[str], command: list[str], cwd: str, env: dict[str, str]) -> int:
    """Returns once the pane's process has become DSH."""
    import socket
    import subprocess
    import tempfile

    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as server:
        server.bind(path := f"{folder}/environment")
        server.listen()
        server.settimeout(_SECONDS)
        words = [sys.executable, "-I", "-S", __file__, path, cwd, *command]
        # To tmux, a semicolon at the end of a word ends its command.
        words = [f"{word[:-1]}\\;" if word.endswith(";") else word for word in words]
        if code := subprocess.run([*respawn, *words], timeout=_SECONDS, check=False).returncode:
            return code
        with server.accept()[0] as pane:
            pane.settimeout(_SECONDS)
            pane.sendall(marshal.dumps(env))
            pane.shutdown(socket.SHUT_WR)
            pane.recv(1)  # its end closes at the exec
    return 0


def _receive(path: str, cwd: str, *command: str) -> None:
    import socket

    env = dict(os.environ)
    with socket.socket(socket.AF_UNIX) as giver:
        if not giver.connect_ex(path):  # otherwise the user has respawned the pane, later on
            given = marshal.loads(giver.makefile("rb").read())
            env = given | {name: env[name] for name in _OF_THE_PANE if name in env.keys() - given}
        os.chdir(cwd)
        os.execve(command[0], command, env)


if __name__ == "__main__":
    _receive(*sys.argv[1:])
