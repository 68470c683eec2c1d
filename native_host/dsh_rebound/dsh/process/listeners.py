"""Finding the process behind a port, and proving that it is DSH."""

import os
import re
import socket
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

import msgspec
import psutil

from dsh_rebound.base.processes import Pid, environment
from dsh_rebound.dsh.address import Address
from dsh_rebound.dsh.process import command, quick_boot
from dsh_rebound.dsh.process.command import Launch

_PACKAGE = "@deepseek-ai/dsh"
_WHEEL = "deepseek-harness-sdk-runtime"
_SCRIPTS = ("dsh", "dsh.js", "bin.js", "bin.ts", "bin.mjs")
_LOOKS_LIKE_DSH = re.compile(rf"(^|[/\\])(dsh(\.\w+)?|{_WHEEL}[\w.-]*)$|@deepseek-ai[/\\]dsh[/\\]")
_OF_ITS_PARENT = ("NODE_CHANNEL_FD", "NODE_CHANNEL_SERIALIZATION_MODE")
"""They name a channel to pm2 or forever, which no other process could use."""


class _Package(msgspec.Struct):
    name: str = ""


class Listener(msgspec.Struct, frozen=True):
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
        words = _words(process)
        length = _program_length(process, words)
        if not length:
            return None
        parsed = command.parse([process.exe(), *words[1:length]], words[length:])
        env = {k: v for k, v in environment(process).items() if k not in _OF_ITS_PARENT}
        return Launch(parsed, process.cwd(), quick_boot.taken_from(env)) if parsed else None
    except (psutil.Error, OSError):
        return None


def _words(process: psutil.Process) -> list[str]:
    """The command line, also where pm2 has put its loader or a title in the script's place."""
    words = process.cmdline()
    title = " ".join(words).strip()
    if not title.startswith(("node ", "bun ")) and "ProcessContainerFork" not in title:
        return words
    env = environment(process)
    if not (script := env.get("pm_exec_path")):
        return words
    # The title is cut to the length of the arguments that it overwrites.
    if script.startswith(title.partition(" ")[2]):
        return ["node", script, *env.get("args", "web").split(",")]  # newer pm2 passes no `args`
    return [script if Path(word).name == "ProcessContainerFork.js" else word for word in words]


def port_asked(words: Sequence[str]) -> int | None:
    """For a command line that looks like a DSH's, its port. No proof: never signal by this."""
    first = Path(words[0]).name.lower() if words else ""
    for index, word in enumerate(words if first.startswith(("node", "bun")) else words[:1]):
        if _LOOKS_LIKE_DSH.search(word):
            parsed = command.parse([], list(words[index + 1 :]))
            port = parsed.port if parsed else ""
            return int(port) if port.isdecimal() else None
    return None


def of_another_user(address: Address) -> psutil.Process | None:
    """The one process that says it is a DSH at this address, of those we may not look into."""
    found = []
    for process in psutil.process_iter() if psutil.LINUX and address.loopback else ():
        with suppress(psutil.Error, OSError):
            hidden = not os.access(f"/proc/{process.pid}/fd", os.R_OK)
            if hidden and port_asked(process.cmdline()) == address.port:
                # Anyone may see this file, and each network namespace has its own.
                table = Path(f"/proc/{process.pid}/net/tcp").stat().st_ino
                found += [process] if table == Path("/proc/self/net/tcp").stat().st_ino else []
    return found[0] if len(found) == 1 else None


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


def shares_namespace(process: psutil.Process, kind: str) -> bool:
    """Whether its PIDs or its network are ours."""
    if not psutil.LINUX:
        return True
    with suppress(OSError):
        return Path(f"/proc/{process.pid}/ns/{kind}").samefile(f"/proc/self/ns/{kind}")
    with suppress(OSError):  # another user's: it has one PID for each namespace that it is in
        status = Path(f"/proc/{process.pid}/status").read_bytes()
        return kind == "pid" and not re.search(rb"NSpid:\t\d+\t", status)
    return False


def _is_ours(process: psutil.Process) -> bool:
    if "DSH_SESSION_ID" in environment(process):
        return False  # an agent started it, and a relaunch would take it out of the agent's sandbox
    try:
        mine = process.username() == psutil.Process().username()
    except psutil.AccessDenied:
        return False
    return mine and shares_namespace(process, "pid")


def _listeners(process: psutil.Process, launch: Launch | None) -> Iterator[Listener]:
    with suppress(psutil.Error, OSError):
        for found in process.net_connections("tcp"):
            if found.status == psutil.CONN_LISTEN:
                pid, inode = Pid.of(process), _inode(process.pid, found.fd)
                host, port = found.laddr.ip, found.laddr.port
                ours, began = _is_ours(process), pid.began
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


def behind(address: Address, likely: Pid | None = None) -> Listener | None:
    """What listens at an address on this machine, if we may see it. `likely` is asked first."""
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

    dshs = chain(dsh_processes([likely.number] if likely else []), dsh_processes())
    near = ((process, launch) for process, launch in dshs if _same_network(process))
    # One table of all sockets needs root on macOS, so ask process by process.
    others = ((process, None) for process in psutil.process_iter() if _same_network(process))
    return first(near) or (first(others) if address.loopback else None)


def _same_network(process: psutil.Process) -> bool:
    return shares_namespace(process, "net")


def discover(known: Collection[int] = ()) -> Iterator[Address]:
    """This user's DSH servers. One under another `HOME` belongs to another keeper."""
    mine = os.environ.get("HOME")
    for process, launch in dsh_processes(set(psutil.pids()) - set(known)):
        if launch.env.get("HOME", mine) != mine or not _same_network(process):
            continue
        # Plugins may listen too, but later than DSH itself unless a port was asked for.
        asked = launch.command.port
        listeners = sorted(_listeners(process, launch), key=lambda x: (str(x.port) != asked, x.fd))
        if listeners and listeners[0].ours:
            scheme = "https" if launch.command.option("--tls-cert") else "http"
            yield Address(scheme, listeners[0].host, listeners[0].port)


def sharing_home(home: Path, pids: Iterable[int] | None = None) -> psutil.Process | None:
    """A DSH that runs on this home."""
    return next((process for process, launch in dsh_processes(pids) if launch.home == home), None)


def on_home(home: Path) -> tuple[Pid, Launch] | None:
    for process, launch in dsh_processes():
        with suppress(psutil.Error):
            if launch.home == home:
                return Pid.of(process), launch
    return None
