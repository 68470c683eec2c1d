"""What the probe inside a trial DSH reports, and when its silence or waiting means a hang."""

from typing import Literal

import msgspec

from dsh_rebound.protocol.verdict import Kind, Stage


class Starting(msgspec.Struct, frozen=True):
    plugin: str
    stage: Stage
    holds: list[str] = []
    """The kinds of timers, sockets and child processes that it has open."""


class Event(msgspec.Struct, frozen=True):
    type: Literal[
        "active",
        "attached",
        "beat",
        "crash",
        "enter",
        "exit",
        "fault",
        "leave",
        "loaded",
        "online",
        "stage",
        "unsupported",
    ]
    plugin: str | None = None
    stage: Stage = "apply"
    kind: Kind = "error"
    round: int | None = None
    text: str = ""
    items: list[str] = []
    quiet: bool = False
    starting: list[Starting] = []


class Patience(msgspec.Struct, frozen=True):
    """How long a plugin may take to start before it counts as hung.

    A beat is a tenth of a second in which DSH was idle, so a busy machine gives a plugin longer.
    """

    idle_beats: int = 30
    """For a plugin that has nothing open that could wake it, or that waits for the network."""
    polling_beats: int = 200
    """For one with only intervals, servers, watchers or child processes."""
    spin_cpu_seconds: float = 20
    """Processor time spent without once returning to the event loop."""
    boot_seconds: float = 120
    """For everything else, such as a plugin that sleeps. A real boot gets as long."""


def beats_allowed(starting: list[Starting], online: set[str], patience: Patience) -> int | None:
    """How many quiet beats prove that these plugins hang. None if only the time limit can."""
    holds = {kind for each in starting if each.plugin not in online for kind in each.holds}
    if not starting or holds & {"Timeout", "WORKER"}:
        return None
    return patience.polling_beats if holds else patience.idle_beats
