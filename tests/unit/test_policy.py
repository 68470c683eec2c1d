import pytest
from hypothesis import given
from hypothesis import strategies as st

from dsh_rebound.base.settings import RecoverySettings, Settings
from dsh_rebound.dsh.api.session import Session
from dsh_rebound.dsh.api.v0_2 import log_entries
from dsh_rebound.recovery import policy
from dsh_rebound.recovery.policy import Tally
from dsh_rebound.restart import drain


def error(code="SERVER", status=None, message=""):
    reason = {"kind": "error", "error": {"code": code, "status": status, "message": message}}
    entry = {"type": "turn/end", "seq": 1, "time": 1_000_000, "data": {"turn": 1, "reason": reason}}
    return log_entries.parse(entry)


@pytest.mark.parametrize(
    ("name", "waits"),
    [
        ("safe", [5, 30]),
        ("balanced", [3, 20, 40]),
        ("long-task", [5, 60, 120, 240, 480, 900, 900, 900]),
        ("manual", [3, 20, 40]),
    ],
)
def test_each_policy_backs_off_to_its_cap_and_then_stops(name, waits):
    settings = Settings(recovery=RecoverySettings(policy=name))
    rulings = [
        policy.should_continue(error(), Tally(count, 1000), settings, 1000, paused=False)
        for count in range(len(waits) + 1)
    ]
    assert [ruling.due - 1000 for ruling in rulings[:-1]] == waits
    assert rulings[-1] == policy.Ruling("cap")


@given(st.integers(400, 499).filter(lambda n: n not in (408, 429)), st.text(), st.text())
def test_no_code_or_pattern_makes_another_4xx_transient(status, code, message):
    eager = RecoverySettings(transient_patterns=(" ",))
    assert not policy.is_transient(error(code, status, message), eager)


def test_patterns_add_to_dshs_codes_in_any_letter_case():
    own = RecoverySettings(transient_patterns=("Gateway hiccup",), permanent_patterns=("BANNED",))
    assert policy.is_transient(error("UNKNOWN", message="a gateway HICCUP"), own)
    assert not policy.is_transient(error("UNKNOWN", message="something else"), own)
    assert not policy.is_transient(error("SERVER", 500, "you are banned"), own)


def test_the_storm_begins_with_the_sixth_boot_in_five_minutes_and_the_window_lasts_ten():
    def held(boots, cut_at=1000):
        return policy.after_boot(cut_at, boots, Settings(), 1000, paused=False)

    assert (held([999] * 5), held([999] * 6), held([699] + [999] * 5)) == (None, "storm", None)
    assert (held([], 401), held([], 399)) == (None, "window")


def test_a_silent_turn_holds_the_drain_only_with_a_tool_call_in_flight():
    def holds(**state):
        return drain.holds(Session("a", running=True, active_at=0, **state), 61, 60)

    assert (holds(), holds(calls={"c"}), holds(calls={"c"}, questions={"q"})) == (
        False,
        True,
        False,
    )
