"""Control groups and namespaces that a test makes and removes."""

import ctypes
import os
import re
import signal
import subprocess
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

from dsh_rebound.demo.sandbox import until

_NETWORK = 0x40000000


def own_cgroup():
    mount = re.search(r"(?m)^\S+ (\S+) cgroup2 rw", Path("/proc/mounts").read_text())
    path = re.search(r"(?m)^0::/(.*)$", Path("/proc/self/cgroup").read_text())
    return Path(mount[1], path[1]) if mount and path else None


def lacking():
    if os.geteuid():
        return "root"
    if not (cgroup := own_cgroup()) or not os.access(cgroup, os.W_OK):
        return "cgroup2"
    trial = subprocess.run(["unshare", "--mount", "--cgroup", "--net", "true"], capture_output=True)
    return "namespaces" if trial.returncode else None


@contextmanager
def child_cgroup():
    top = own_cgroup() / f"rebound-{uuid.uuid4().hex[:12]}"
    top.mkdir()

    def removed():
        for folder, _, _ in os.walk(top, topdown=False):
            with suppress(OSError):
                for pid in Path(folder, "cgroup.procs").read_text().split():
                    with suppress(ProcessLookupError):
                        os.kill(int(pid), signal.SIGKILL)
                Path(folder).rmdir()
        return not top.exists()

    try:
        yield top
    finally:
        until(removed, what=f"{top} to empty")


@contextmanager
def private_network():
    """This thread, and what it starts, get a network with nothing but loopback."""
    libc = ctypes.CDLL(None, use_errno=True)
    with Path("/proc/thread-self/ns/net").open() as before:
        assert not libc.unshare(_NETWORK), os.strerror(ctypes.get_errno())
        try:
            subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
            yield
        finally:
            assert not libc.setns(before.fileno(), _NETWORK), os.strerror(ctypes.get_errno())
