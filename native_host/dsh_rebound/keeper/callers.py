"""Telling a person's command from an agent's."""

import socket
import struct
import sys
from contextlib import suppress

import psutil

from dsh_rebound.base.processes import environment
from dsh_rebound.dsh.process.listeners import launch_of

_MARK = "DSH_SESSION_ID"
_BROWSERS = ("chrom", "firefox", "edge", "brave", "vivaldi")
_LOCAL_PEERPID = 2


def _peer(connection: socket.socket) -> int:
    if connection.family == socket.AF_INET:
        theirs, ours = connection.getpeername(), connection.getsockname()
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if any(
                    (c.laddr, c.raddr) == (theirs, ours) for c in process.net_connections("tcp")
                ):
                    return process.pid
        return 0
    if sys.platform == "linux":
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        return int(struct.unpack("3i", credentials)[0])
    return connection.getsockopt(0, _LOCAL_PEERPID)


def agent_session(connection: socket.socket) -> str | None:
    """The session whose shell the caller runs under: None for a person, empty if unknown.

    DSH marks what its shell tools start, but a command can drop the mark. So whatever runs under
    a DSH counts too, unless a browser stands in between: DSH opens one when it starts.
    """
    try:
        pid = _peer(connection)
        if not pid:
            return ""
        caller = psutil.Process(pid)
        in_browser = False
        for process in (caller, *caller.parents()):
            if (session := environment(process).get(_MARK)) is not None:
                return session
            if launch_of(process) and not in_browser:
                return ""
            in_browser |= any(name in process.name().lower() for name in _BROWSERS)
    except (psutil.Error, OSError):
        return ""
    return None
