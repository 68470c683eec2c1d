"""A system-call filter for what namespaces leave open.

A read-only mount still lets a process connect to a Unix socket on it, such as Docker's or tmux's.
"""

import platform
import socket
import struct

_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_ALLOW, _REFUSE = 0x7FFF0000, 0x00050000 | 13  # EACCES
_NUMBER, _ARCHITECTURE, _FIRST_ARGUMENT, _SECOND_ARGUMENT = 0, 4, 16, 24
_IO_URING_SETUP, _X32_CALLS, _NETLINK = 425, 0x40000000, 16
# The audit architecture, then the numbers of socket(2) and socketpair(2).
_MACHINES = {"x86_64": (0xC000003E, 41, 53), "aarch64": (0xC00000B7, 198, 199)}


def program() -> bytes | None:
    """Classic BPF, as `bwrap --seccomp` reads it. None for an unknown processor."""
    if platform.machine() not in _MACHINES:
        return None
    architecture, make_socket, make_pair = _MACHINES[platform.machine()]
    pair, refuse, allow = 11, 14, 15
    # The operation, its operand, and the step to go to if true and if false (0 is the next).
    steps = [
        (_LOAD, _ARCHITECTURE, 0, 0),
        (_IF_EQUAL, architecture, 0, refuse),
        (_LOAD, _NUMBER, 0, 0),
        (_IF_AT_LEAST, _X32_CALLS, refuse, 0),
        (_IF_EQUAL, _IO_URING_SETUP, refuse, 0),
        (_IF_EQUAL, make_pair, pair, 0),
        (_IF_EQUAL, make_socket, 0, allow),
        (_LOAD, _FIRST_ARGUMENT, 0, 0),
        (_IF_EQUAL, socket.AF_INET, allow, 0),
        (_IF_EQUAL, socket.AF_INET6, allow, 0),
        (_IF_EQUAL, _NETLINK, allow, refuse),
        # Child processes need stream pairs. A datagram pair could be pointed at another socket.
        (_LOAD, _SECOND_ARGUMENT, 0, 0),
        (_AND, 0xB, 0, 0),  # lets SOCK_SEQPACKET pass for SOCK_STREAM
        (_IF_EQUAL, socket.SOCK_STREAM, allow, 0),
        (_RETURN, _REFUSE, 0, 0),
        (_RETURN, _ALLOW, 0, 0),
    ]
    return b"".join(
        struct.pack("=HBBI", code, yes and yes - at - 1, no and no - at - 1, operand)
        for at, (code, operand, yes, no) in enumerate(steps)
    )
