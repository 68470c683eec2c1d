"""Starting programs that outlive us."""

import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any


def detach(command: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
    """Out of reach of our terminal and the browser too."""
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    options = quiet | options
    if sys.platform == "win32":
        # With no console at all, each of its children would flash a window.
        flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
        with suppress(PermissionError):  # a job may forbid leaving it
            leave = flags | subprocess.CREATE_BREAKAWAY_FROM_JOB
            return subprocess.Popen(command, creationflags=leave, **options)
        return subprocess.Popen(command, creationflags=flags, **options)
    return subprocess.Popen(command, start_new_session=True, **options)


def python_module(name: str) -> list[str]:
    """The command that runs one of our modules, whatever lies in the current folder."""
    return [sys.executable, "-P", "-m", f"dsh_rebound.{name}"]
