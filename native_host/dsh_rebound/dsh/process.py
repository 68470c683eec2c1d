"""Finding the process behind a port, and proving that it is DSH."""

import os
import socket
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec
import psutil

from dsh_rebound.dsh import command
from dsh_rebound.dsh.address import Address
from dsh_rebound.dsh.command import Launch
from dsh_rebound.processes import Pid, environment

_PACKAGE = "@deepseek-ai/dsh"
_WHEEL = "deepseek-harness-sdk-runtime"
_SCRIPTS = ("dsh", "dsh.js", "bin.js", "bin.ts", "bin.mjs")


class _Package(msgspec.Struct):
    name: str = ""


@dataclass(frozen=True)
class Listener:
    pid: Pid
    name: str
    host: str
    port: int
    fd: int
    socket: int
    """The socket's inode, which tells boots apart when a restart keeps the PID."""
    launch: Launch | None
    """None when the listener is not DSH itself."""
    ours: bool
    """It runs as this user and outside any container, so its paths mean the same to us."""
    began: float
    """When the process started. A restart in place does not move it."""

    def still_there(self) -> bool:
        return bool(self.pid.process()) and _inode(self.pid.number, self.fd) == self.socket

    @property
    def desktop(self) -> bool:
        name = self.name.lower().replace("-", " ")
        return name.startswith("deepseek harness") and not self.name.startswith(_WHEEL[:15])


def launch_of(process: psutil.Process) -> Launch | None:
    """How the process was started, if it is a DSH."""
    try:
        words = process.cmdline()
        length = _program_length(process, words)
        if not length:
            return None
        parsed = command.parse([process.exe(), *words[1:length]], words[length:])
        return Launch(parsed, process.cwd(), environment(process)) if parsed else None
    except (psutil.Error, OSError):
        return None


def _program_length(process: psutil.Process, words: list[str]) -> int:
    """How many leading words name DSH's program. 0 for any other program."""
    first = Path(words[0]).name.lower().removesuffix(".exe") if words else ""
    if first == "dsh" or first.startswith(_WHEEL):
        return int(Path(process.exe()).name.lower().startswith(("dsh", _WHEEL)))
    if first.startswith(("node", "bun")):
        for index, word in enumerate(words[1:], 1):
            if Path(word).name in _SCRIPTS and _in_dsh_package(Path(process.cwd(), word)):
                return index + 1
    return 0


def _in_dsh_package(script: Path) -> bool:
    for folder in script.resolve().parents:
        with suppress(OSError, msgspec.DecodeError):
            text = (folder / "package.json").read_bytes()
            return msgspec.json.decode(text, type=_Package).name == _PACKAGE
    return False


def _inode(pid: int, fd: int) -> int:
    try:
        return Path(f"/proc/{pid}/fd/{fd}").stat().st_ino
    except OSError:
        return 0


def _is_ours(process: psutil.Process) -> bool:
    if process.username() != psutil.Process().username():
        return False
    return not psutil.LINUX or Path(f"/proc/{process.pid}/ns/pid").samefile("/proc/self/ns/pid")


def _listeners(process: psutil.Process, launch: Launch | None) -> Iterator[Listener]:
    with suppress(psutil.Error, OSError):
        for found in process.net_connections("tcp"):
            if found.status == psutil.CONN_LISTEN:
                pid, inode = Pid.of(process), _inode(process.pid, found.fd)
                host, port = found.laddr.ip, found.laddr.port
                ours, began = _is_ours(process), process.create_time()
                yield Listener(
                    pid, process.name(), host, port, found.fd, inode, launch, ours, began
                )


def dsh_processes(pids: Iterable[int] | None = None) -> Iterator[tuple[psutil.Process, Launch]]:
    """Real DSH processes, newest PID first. Rehearsals don't count."""
    for pid in sorted(psutil.pids() if pids is None else pids, reverse=True):
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            if (launch := launch_of(process)) and "DSH_REBOUND_REHEARSAL" not in launch.env:
                yield process, launch


def behind(address: Address) -> Listener | None:
    """What listens at an address on this machine, if we may see it."""
    try:
        hosts = {str(info[4][0]) for info in socket.getaddrinfo(address.host, address.port)}
    except OSError:
        return None
    if address.loopback:
        hosts |= {"0.0.0.0", "::"}

    def first(processes: Iterable[tuple[psutil.Process, Launch | None]]) -> Listener | None:
        for process, launch in processes:
            for listener in _listeners(process, launch):
                if listener.port == address.port and listener.host in hosts:
                    return listener if _same_network(process) else None
        return None

    near = ((process, launch) for process, launch in dsh_processes() if _same_network(process))
    # One table of all sockets needs root on macOS, so ask process by process.
    others = ((process, None) for process in psutil.process_iter() if _same_network(process))
    return first(near) or (first(others) if address.loopback else None)


def _same_network(process: psutil.Process) -> bool:
    try:
        return not psutil.LINUX or Path(f"/proc/{process.pid}/ns/net").samefile("/proc/self/ns/net")
    except OSError:
        return False


def discover() -> Iterator[Address]:
    """This user's DSH servers. One under another `HOME` belongs to another keeper."""
    mine = os.environ.get("HOME")
    for process, launch in dsh_processes():
        if launch.env.get("HOME", mine) != mine or not _same_network(process):
            continue
        # Plugins may listen too, but later than DSH itself unless a port was asked for.
        asked = launch.command.option("--port") or "3080"
        listeners = sorted(_listeners(process, launch), key=lambda x: (str(x.port) != asked, x.fd))
        if listeners and listeners[0].ours:
            scheme = "https" if launch.command.option("--tls-cert") else "http"
            yield Address(scheme, listeners[0].host, listeners[0].port)


def sharing_home(home: Path, pids: Iterable[int] | None = None) -> psutil.Process | None:
    """A DSH that runs on this home."""
    return next((process for process, launch in dsh_processes(pids) if launch.home == home), None)
