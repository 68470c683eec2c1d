"""Real process managers, each set up to run the sandbox's DSH."""

from tests.support.managers.base import Manager, managing
from tests.support.managers.daemontools import S6, Runit
from tests.support.managers.docker import Compose, Docker
from tests.support.managers.node import Forever, Pm2
from tests.support.managers.supervisord import Supervisord
from tests.support.managers.systemd import Systemd
from tests.support.managers.tmux import Tmux

__all__ = [
    "S6",
    "Compose",
    "Docker",
    "Forever",
    "Manager",
    "Pm2",
    "Runit",
    "Supervisord",
    "Systemd",
    "Tmux",
    "managing",
]
