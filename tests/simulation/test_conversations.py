"""One conversation under a watching keeper: nothing is lost, reordered or continued too often."""

from hypothesis import given, settings
from hypothesis import strategies as st

from dsh_rebound.base.settings import Limits, RecoverySettings, RestartSettings, Settings
from dsh_rebound.dsh.api.events import Heard, Splice, TurnEnd, TurnStart
from tests.simulation.computer import PORT
from tests.simulation.world import World

ENDINGS = {
    "complete": ("completed",),
    "error": ("error", "SERVER", None, "", "transient"),
    "auth": ("error", "AUTH", None, "", "permanent"),
    "limit": ("limit",),
    "stop": ("stopped",),
    "blocked": ("blocked",),
}
MOVES = ("send", "send", "hear", "remove", *ENDINGS)
UPSETS = ("clean stop", "kill", "new keeper", "time passes", "time passes")


def play(world, moves):
    """Gives the session, and the messages that the user has sent and not taken back."""
    session, wanted = world.home.session("a"), []

    def boot():
        world.do(lambda: world.start_by_hand(PORT), 0.9)
        world.do(world.open_tab, 0.1)
        world.do(lambda: world.dsh.load("a"), 0.01)

    boot()
    for move in moves:
        if move == "send":
            wanted.append(world.do(lambda: world.send("a"), 0.001))
        elif move == "hear":
            world.do(session.hear, 0.001)
        elif move in ENDINGS:
            world.do(lambda move=move: session.end(*ENDINGS[move]), 0.001)
        elif move == "remove" and session.queue and session.queue[-1].from_person:
            wanted.remove(session.queue[-1].key)
            world.do(lambda: session.delete(session.queue[-1]), 0.001)
        elif move in ("clean stop", "kill"):
            world.do(world.dsh.terminate if move == "clean stop" else world.dsh.kill, 0.25)
            boot()
        elif move == "new keeper":
            world.do(lambda: [world.instances[0].save(), world.kill_keeper()])
            world.do(world.open_tab, 0.1)
        elif move == "time passes":
            world.do(then=0.2)
    return session, wanted


def check_cap(session, cap):
    in_a_row, last = 0, None
    for event in session.log:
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


@settings(max_examples=600)
@given(
    st.lists(st.sampled_from(MOVES + UPSETS), min_size=4, max_size=40),
    st.integers(0, 3),
    st.integers(1, 30),
)
def test_each_message_runs_once_in_order_and_no_cap_is_exceeded(moves, cap, page_size):
    chosen = Settings(
        restart=RestartSettings(storm_restarts=1000),
        recovery=RecoverySettings(policy="manual", loop_guard=False),
        manual=Limits(continuations=cap, wait_seconds=0.1, cooldown_seconds=0),
    )
    with World(bridge=True, settings=chosen, page_size=page_size) as world:
        session, wanted = play(world, moves)
        everything = session.messages
        assert [message.key for message in everything if message.from_person] == wanted
        check_cap(session, cap)
