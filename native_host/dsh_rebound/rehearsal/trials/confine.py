"""Running a command with no network, and with writes only to a scratch folder."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import msgspec

from dsh_rebound.rehearsal.trials import seccomp

Tool = Literal["bwrap", "sandbox-exec"]

_known_to_work: set[str] = set()


class Mount(msgspec.Struct, frozen=True):
    source: Path
    target: Path
    writable: bool = False


class Confinement(msgspec.Struct, frozen=True):
    scratch: Path
    cwd: Path
    hidden: tuple[Path, ...] = ()
    """Existing files and folders that must not be read."""
    mounts: tuple[Mount, ...] = ()
    """Only bubblewrap can show one folder in place of another."""


def tool() -> Tool | None:
    """This system's way of confining, whether or not it is installed."""
    tools: dict[str, Tool] = {"linux": "bwrap", "darwin": "sandbox-exec"}
    return tools.get(sys.platform)


def _executable(name: Tool) -> str | None:
    # A browser starts its host with almost no PATH.
    return shutil.which(name) or shutil.which(name, path="/usr/bin:/bin:/usr/local/bin")


def bwrap_arguments(confinement: Confinement, filter_fd: int) -> list[str]:
    words = ["--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"]
    words += ["--seccomp", str(filter_fd), "--ro-bind", "/", "/", "--dev", "/dev"]
    words += ["--proc", "/proc"]
    if Path("/run").is_dir():  # Supervisors keep their control pipes here, and NixOS its programs.
        words += ["--tmpfs", "/run"]
        for kept in ("/run/current-system", "/run/media"):
            words += ["--ro-bind-try", kept, kept]
    for path in confinement.hidden:
        words += ["--tmpfs", str(path)] if path.is_dir() else ["--ro-bind", "/dev/null", str(path)]
    for mount in (
        Mount(confinement.scratch, confinement.scratch, writable=True),
        *confinement.mounts,
    ):
        words += ["--bind" if mount.writable else "--ro-bind", str(mount.source), str(mount.target)]
    return [*words, "--chdir", str(confinement.cwd), "--"]


def seatbelt_arguments(confinement: Confinement) -> list[str]:
    """Paths go in as parameters, so none needs quoting. The last rule that matches wins."""
    hidden = {f"HIDDEN_{index}": path for index, path in enumerate(confinement.hidden)}
    rules = [
        "(version 1)",
        "(deny default)",
        "(allow process-fork process-exec process-info* sysctl-read file-read*)",
        "(allow signal (target same-sandbox))",
        '(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo")'
        ' (global-name "com.apple.FSEvents"))',
        '(allow network-bind network-inbound (local ip "localhost:*"))',
        '(allow file-write* (subpath (param "SCRATCH")) (literal "/dev/null"))',
        *(f'(deny file-read* (subpath (param "{name}")))' for name in hidden),
    ]
    paths = {"SCRATCH": confinement.scratch} | hidden
    parameters = [word for name, path in paths.items() for word in ("-D", f"{name}={path}")]
    return [*parameters, "-p", "\n".join(rules)]


@contextmanager
def prefix(name: Tool, confinement: Confinement) -> Iterator[tuple[list[str], tuple[int, ...]]]:
    """The arguments to put before a command, and the descriptors that it must inherit."""
    executable = _executable(name) or name
    if name == "sandbox-exec":
        yield [executable, *seatbelt_arguments(confinement)], ()
        return
    with tempfile.TemporaryFile() as rules:
        rules.write(seccomp.program() or b"")
        rules.seek(0)
        yield [executable, *bwrap_arguments(confinement, rules.fileno())], (rules.fileno(),)


def why_unconfined() -> str | None:
    """None if confinement works here. Otherwise the cause and the fix. It may block briefly."""
    name = tool()
    if name is None:
        return "This system has no way to confine a rehearsal."
    executable = _executable(name)
    if executable is None:
        fix = " Install the bubblewrap package." if name == "bwrap" else ""
        return f"{name} is not installed.{fix}"
    if name == "bwrap" and seccomp.program() is None:
        return "Rehearsals can be confined only on x86-64 and ARM64 processors."
    if executable in _known_to_work:
        return None
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder).resolve()
        try:
            with prefix(name, Confinement(scratch, scratch)) as (words, descriptors):
                result = subprocess.run(
                    [*words, "/bin/sh", "-c", ":"],
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    text=True,
                    errors="replace",
                    pass_fds=descriptors,
                    timeout=30,
                )
        except (OSError, subprocess.TimeoutExpired) as error:
            return f"{name} does not run: {error}"
    if result.returncode:
        fix = " It needs unprivileged user namespaces." if name == "bwrap" else ""
        return f"{name} does not work here ({result.stderr.strip()[:300]}).{fix}"
    _known_to_work.add(executable)
    return None
