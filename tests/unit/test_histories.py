"""No order of messages, endings, stops and keeper deaths breaks a promise."""

import asyncio

from dsh_rebound.keeper.context import Context
from hypothesis import given, settings
from hypothesis import strategies as st

from dsh_rebound.base.settings import Limits, RecoverySettings, RestartSettings, Settings
from dsh_rebound.dsh.api.events import Heard, Splice, TurnEnd, TurnStart
from tests.support.paper_dsh import PaperDsh

MOVES = ("send", "send", "hear", "complete", "error", "limit", "auth", "stop", "blocked", "remove")
UPSETS = ("clean stop", "kill", "new keeper", "time passes", "time passes")
histories = st.lists(st.sampled_from(MOVES + UPSETS), min_size=4, max_size=40)


async def play(moves, folder, cap, page):
    context = Context()
    chosen = Settings(
        restart=RestartSettings(storm_restarts=1000),
        recovery=RecoverySettings(policy="manual", loop_guard=False),
        manual=Limits(continuations=cap, wait_seconds=0, cooldown_seconds=0),
    )
    context.settings = lambda: chosen
    dsh, wanted = PaperDsh(context, folder, page), []
    await dsh.connect()
    endings = {"complete": ("completed",), "error": ("error", "SERVER"), "auth": ("error", "AUTH")}
    endings |= {"limit": ("limit",), "stop": ("stopped",), "blocked": ("blocked",)}
    for move in moves:
        if move == "send":
            wanted.append(dsh.send())
        elif move == "hear":
            dsh.hear()
        elif move in endings:
            dsh.end(*endings[move])
        elif move == "remove" and dsh.queue and dsh.queue[-1].from_person:
            wanted.remove(dsh.splice(len(dsh.queue) - 1, 1, discarded=True)[0].key)
        elif move in ("clean stop", "kill"):
            await dsh.restart(clean=move == "clean stop")
        elif move == "new keeper":
            await dsh.new_keeper()
        elif move == "time passes":
            for _ in range(20):
                await asyncio.sleep(0)
    dsh.disconnect()
    await dsh.instance.close()
    return dsh, wanted


@settings(max_examples=600)
@given(histories, st.integers(1, 30))
def test_every_message_is_heard_or_waiting_exactly_once_and_in_order(scratch_user, moves, page):
    dsh, wanted = asyncio.run(play(moves, scratch_user, 2, page))
    heard = [event.message for event in dsh.log if isinstance(event, Heard)]
    everything = [*heard, *dsh.taken, *dsh.queue]
    assert [message.key for message in everything if message.from_person] == wanted
    assert len({message.key for message in everything}) == len(everything)


@settings(max_examples=600)
@given(histories, st.integers(0, 3))
def test_no_cap_is_exceeded_and_nothing_stopped_or_refused_is_continued(scratch_user, moves, cap):
    dsh, _ = asyncio.run(play(moves, scratch_user, cap, 10))
    in_a_row, last = 0, None
    for event in dsh.log:
        match event:
            case TurnStart():
                last = None
            case TurnEnd():
                last = event
                in_a_row *= event.ending != "completed"
            case Heard() if event.message.from_person:
                in_a_row = 0
            case Splice() if any(message.source == "rebound" for message in event.inserted):
                assert last.ending in ("interrupted", "error", "limit") and last.code != "AUTH"
                in_a_row += last.ending != "interrupted"
                assert in_a_row <= cap
