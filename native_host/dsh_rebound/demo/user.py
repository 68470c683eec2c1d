"""Running our own command as the sandbox's user."""

import json
import subprocess
import sys
from typing import Any

from dsh_rebound.demo.sandbox import Sandbox

COMMAND = [sys.executable, "-m", "dsh_rebound"]


def run(box: Sandbox, *arguments: str) -> subprocess.CompletedProcess[str]:
    command = [*COMMAND, *arguments]
    return subprocess.run(
        command, env=box.env, cwd=box.work, capture_output=True, encoding="utf-8", check=False
    )


def ask(box: Sandbox, *arguments: str) -> dict[str, Any]:
    """The command's JSON, whether it succeeded or not."""
    done = run(box, *arguments, "--json")
    if not done.stdout:
        raise RuntimeError(done.stderr)
    answer: dict[str, Any] = json.loads(done.stdout)
    return answer


def must(box: Sandbox, *arguments: str) -> dict[str, Any]:
    answer = ask(box, *arguments)
    if not answer["ok"]:
        raise RuntimeError(f"dsh-rebound {arguments[0]} failed: {answer}")
    return answer
