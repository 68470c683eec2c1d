"""Whether and when a turn that died without a restart is continued."""

import msgspec

from dsh_rebound.base.settings import Limits, RecoverySettings, Settings
from dsh_rebound.dsh.api.events import TurnEnd
from dsh_rebound.protocol.views import Reason

LONGEST_WAIT_SECONDS = 6 * 3600
POLICIES = {
    "safe": Limits(300, 2, 5, 30, 600, 4),
    "balanced": Limits(),
    "long-task": Limits(1800, 8, 5, 60, 900, 16),
}


def limits(settings: Settings) -> Limits:
    return POLICIES.get(settings.recovery.policy, settings.manual)


def is_transient(end: TurnEnd, settings: RecoverySettings) -> bool:
    """No pattern can make a refusal transient: trying it again would only cost money."""
    text = f"{end.code} {end.status or ''} {end.message}".casefold()
    if end.error_kind == "permanent" or any(
        p.casefold() in text for p in settings.permanent_patterns
    ):
        return False
    if end.status and end.status >= 400:
        return end.status in (408, 429) or end.status >= 500
    return end.error_kind == "transient" or any(
        pattern.casefold() in text for pattern in settings.transient_patterns
    )


class Tally(msgspec.Struct, frozen=True, omit_defaults=True):
    """A session's continuations in a row. A completed turn or a person's message ends the row."""

    count: int = 0
    last_at: float = 0

    def after_one_more(self, now: float) -> "Tally":
        return Tally(self.count + 1, now)


class Ruling(msgspec.Struct, frozen=True):
    reason: Reason
    due: float | None = None
    """When to continue. None for never."""


def should_continue(
    end: TurnEnd, tally: Tally, settings: Settings, now: float, *, paused: bool
) -> Ruling | None:
    """None for an ending that calls for no decision."""
    if end.ending == "stopped":
        return Ruling("user_stop")
    if end.ending == "blocked":
        return Ruling("policy_block")
    if end.ending not in ("error", "limit"):
        return None
    if end.ending == "error" and not is_transient(end, settings.recovery):
        return Ruling("permanent")
    policy = limits(settings)
    if refusal := held_back(tally, policy, paused=paused):
        return Ruling(refusal)
    if end.retry_after > LONGEST_WAIT_SECONDS:
        return Ruling("long_wait")
    # The window opens when the provider will have us again.
    if now - (end.at + end.retry_after) > policy.window_seconds:
        return Ruling("window")
    due = end.at + max(policy.wait_seconds, end.retry_after)
    if tally.count:
        cooldown = policy.cooldown_seconds * 2 ** min(tally.count - 1, 32)
        due = max(due, tally.last_at + min(cooldown, policy.cooldown_cap_seconds))
    return Ruling("transient" if end.ending == "error" else "output_limit", due)


def held_back(tally: Tally, policy: Limits, *, paused: bool) -> Reason | None:
    if paused:
        return "paused"
    return "cap" if tally.count >= policy.continuations else None


def after_boot(
    cut_at: float, boots: list[float], settings: Settings, now: float, *, paused: bool
) -> Reason | None:
    """Why a session that a stop cut is offered rather than resumed. None to resume it."""
    recent = sum(now - at < settings.restart.storm_seconds for at in boots)
    if recent > settings.restart.storm_restarts:
        return "storm"
    if now - cut_at > limits(settings).window_seconds:
        return "window"
    return "paused" if paused else None
