"""Every setting, with its default and what is allowed."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta, field

Seconds = Annotated[float, Meta(ge=0, le=86_400)]
Count = Annotated[int, Meta(ge=0, le=1000)]
Text = Annotated[str, Meta(max_length=65_536)]
MechanismName = Literal[
    "auto",
    "in-place",
    "relaunch",
    "systemd",
    "docker",
    "podman",
    "pm2",
    "supervisord",
    "runit",
    "s6",
    "forever",
    "launchd",
    "windows-service",
    "tmux",
]
PolicyName = Literal["safe", "balanced", "long-task", "manual"]


class _Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class RestartSettings(_Section, frozen=True):
    mechanism: MechanismName = "auto"
    command: tuple[Annotated[str, Meta(min_length=1)], ...] = ()
    drain_seconds: Seconds = 600
    silence_seconds: Seconds = 60
    stop_grace_seconds: Annotated[float, Meta(ge=1, le=3600)] = 10
    boot_timeout_seconds: Annotated[float, Meta(ge=1, le=3600)] = 120
    start_attempts: Annotated[int, Meta(ge=1, le=10)] = 2
    storm_restarts: Count = 5
    storm_seconds: Seconds = 300
    quick_boot: bool = True
    always_reload: bool = False


class ApprovalSettings(_Section, frozen=True):
    required: bool = True
    expiry_seconds: Annotated[float, Meta(ge=1, le=86_400)] = 900


class RehearsalSettings(_Section, frozen=True):
    before_restart: bool = True
    watch: bool = True
    rounds: Annotated[int, Meta(ge=1, le=4)] = 2
    smoke_ms: Annotated[int, Meta(ge=0, le=60_000)] = 800
    exempt: tuple[str, ...] = ()


class Limits(_Section, frozen=True):
    """The fields of a recovery policy. The defaults are the Balanced one's."""

    window_seconds: Seconds = 600
    continuations: Count = 3
    wait_seconds: Seconds = 3
    cooldown_seconds: Seconds = 20
    cooldown_cap_seconds: Seconds = 300
    scan_sessions: Count = 8


class RecoverySettings(_Section, frozen=True):
    policy: PolicyName = "balanced"
    transient_patterns: tuple[Annotated[str, Meta(min_length=1)], ...] = ()
    permanent_patterns: tuple[Annotated[str, Meta(min_length=1)], ...] = ()
    loop_guard: bool = True
    loop_repeats: Annotated[int, Meta(ge=3, le=100)] = 4


class TextSettings(_Section, frozen=True):
    """The user's own wording for agents. Empty means ours."""

    after_restart: Text = ""
    after_error: Text = ""
    after_limit: Text = ""
    after_loop: Text = ""


class NotificationSettings(_Section, frozen=True):
    approvals: bool = True
    failures: bool = True
    recoveries: bool = True


class Settings(_Section, frozen=True):
    version: Literal[1] = 1
    language: Literal["auto", "en", "zh-CN"] = "auto"
    restart: RestartSettings = field(default_factory=RestartSettings)
    approval: ApprovalSettings = field(default_factory=ApprovalSettings)
    rehearsal: RehearsalSettings = field(default_factory=RehearsalSettings)
    recovery: RecoverySettings = field(default_factory=RecoverySettings)
    manual: Limits = field(default_factory=Limits)
    texts: TextSettings = field(default_factory=TextSettings)
    notifications: NotificationSettings = field(default_factory=NotificationSettings)
