"""Telling a person's command from an agent's."""

import socket
import struct
import sys
from contextlib import suppress

import psutil

from dsh_rebound.processes import environment

_MARK = "DSH_SESSION_ID"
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

    DSH marks what its shell tools start. A command can clear its own environment, but not its
    ancestors'. A browser that DSH opened bears no mark.
    """
    try:
        pid = _peer(connection)
        if not pid:
            return ""
        caller = psutil.Process(pid)
        for process in (caller, *caller.parents()):
            if (session := environment(process).get(_MARK)) is not None:
                return session
    except (psutil.Error, OSError):
        return ""
    return None
