"""Everything that can happen, in any order, with the promises checked after each step."""

import time

from hypothesis import HealthCheck, Phase, settings
from hypothesis import seed as with_seed
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)

from dsh_rebound.protocol import requests
from tests.simulation.computer import PORT
from tests.simulation.world import World, url

PAUSES = st.sampled_from([0.3, 0, 0.012, 0.02, 0.07, 0.13, 0.6, 1, 2.5, 7, 20, 70])
SESSIONS = st.sampled_from(["a", "b"])
SCENES = st.sampled_from(["idle", "busy", "restart waits", "stop waits"])
PORTS = st.sampled_from([PORT, 4000])
ENDINGS = st.sampled_from(
    [
        ("completed",),
        ("stopped",),
        ("limit",),
        ("error", "SERVER", None, "", "transient"),
        ("error", "AUTH", None, "", "permanent"),
    ]
)


def when(test):
    return precondition(lambda self: test(self.world))


dsh_answers = when(lambda world: world.dsh and world.dsh.responsive)
dsh_exists = when(lambda world: world.dsh)


class Histories(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.world, self.failed = None, False

    @initialize(bridge=st.booleans(), managed=st.booleans(), met=st.booleans(), scene=SCENES)
    def begin(self, bridge, managed, met, scene):
        self.world = world = World(bridge=bridge, managed=managed)
        self.do(lambda: world.start_by_hand(PORT), 1)
        if met:
            self.do(world.open_tab, 1)
        if scene != "idle":
            self.do(lambda: [world.send("a"), world.send("a"), world.dsh.load("a").call_tool()], 1)
        if scene in ("restart waits", "stop waits"):
            self.click(requests.Restart if scene == "restart waits" else requests.Stop, 1)

    def do(self, act, then):
        try:
            return self.world.do(act, then)
        except BaseException as error:
            self.failed = True
            error.add_note(f"The keeper's log:\n{self.world.log.text()}")
            raise

    def upset(self, act, then):
        self.do(lambda: [self.world.promises.upset(), act()], then)

    def click(self, kind, then, agent=None, **fields):
        """In the tab of the DSH that runs, or else in a terminal."""
        world = self.world
        at = url(world.dsh.port) if world.dsh and world.dsh.listening else ""
        if kind is requests.Resume:  # the person has read what is held, and wants it all the same
            world.promises.may_be_resumed()
        self.do(lambda: world.ask(kind(url=at, **fields), agent), then)

    # Conversations

    @dsh_answers
    @rule(session=SESSIONS, then=PAUSES)
    def send(self, session, then):
        self.do(lambda: self.world.send(session), then)

    @dsh_answers
    @rule(session=SESSIONS, then=PAUSES)
    def call_tool(self, session, then):
        self.do(lambda: self.world.dsh.load(session).call_tool(), then)

    @dsh_answers
    @rule(session=SESSIONS, ending=ENDINGS, then=PAUSES)
    def end_turn(self, session, ending, then):
        self.do(lambda: self.world.dsh.load(session).end(*ending), then)

    @dsh_answers
    @rule(session=SESSIONS, then=PAUSES)
    def delete_queued(self, session, then):
        world, loaded = self.world, self.world.home.session(session)
        theirs = [each for each in loaded.queue if each.from_person]
        # In the seconds after a keeper was killed in mid-stop, a deletion looks like the stop's.
        if theirs and (world.follows(session) or not world.promises.just_began_to_stop()):
            world.promises.deleted.add(theirs[-1].key)
            self.do(lambda: world.dsh.load(session).delete(theirs[-1]), max(then, 0.07))

    @dsh_answers
    @rule(session=SESSIONS, kind=st.sampled_from(["job", "subagent"]), then=PAUSES)
    def start_work(self, session, kind, then):
        self.do(lambda: self.world.dsh.load(session).start_work(kind), then)

    @dsh_answers
    @rule(session=SESSIONS, then=PAUSES)
    def finish_work(self, session, then):
        self.do(lambda: self.world.dsh.load(session).finish_work(), then)

    # Clicks

    @rule(now=st.booleans(), skip_check=st.sampled_from([False, False, True]), then=PAUSES)
    def restart(self, now, skip_check, then):
        self.click(requests.Restart, then, now=now, skip_check=skip_check)

    @rule(now=st.booleans(), then=PAUSES)
    def stop(self, now, then):
        self.click(requests.Stop, then, now=now)

    @rule(ports=st.lists(PORTS, min_size=1, max_size=2), then=PAUSES)
    def start(self, ports, then):
        self.do(lambda: [self.world.ask(requests.Start(url=url(port))) for port in ports], then)

    @rule(kind=st.sampled_from([requests.Cancel, requests.Hurry, requests.Resume]), then=PAUSES)
    def steer(self, kind, then):
        self.click(kind, then)

    @dsh_answers
    @rule(kind=st.sampled_from([requests.Restart, requests.Stop]), now=st.booleans(), then=PAUSES)
    def agent_asks(self, kind, now, then):
        self.click(kind, then, agent="a", now=now)

    @when(lambda world: any(instance.state.pending for instance in world.instances))
    @rule(kind=st.sampled_from([requests.Approve, requests.Deny]), then=PAUSES)
    def answer_agent(self, kind, then):
        self.click(kind, then)

    @rule(then=PAUSES)
    def look(self, then):
        self.click(requests.Status, then)

    # Upsets

    @rule(broken=st.booleans(), then=PAUSES)
    def edit(self, broken, then):
        self.upset(lambda: self.world.edit(broken=broken), then)

    @dsh_exists
    @rule(then=PAUSES)
    def stall(self, then):
        self.upset(self.world.dsh.thawed.clear, then)

    @when(lambda world: world.dsh and not world.dsh.thawed.is_set())
    @rule(then=PAUSES)
    def thaw(self, then):
        self.upset(self.world.dsh.thawed.set, then)

    @dsh_exists
    @rule(keeper_too=st.booleans(), then=PAUSES)
    def crash(self, keeper_too, then):
        self.upset(lambda: [keeper_too and self.world.kill_keeper(), self.world.dsh.kill()], then)

    @dsh_answers
    @rule(then=PAUSES)
    def end_by_hand(self, then):
        def end():
            self.world.promises.ended_by_person_at = time.time()
            self.world.computer.manager_wants_it = False
            self.world.dsh.terminate(130)

        self.upset(end, then)

    @when(lambda world: not world.dsh)
    @rule(port=PORTS, profile=st.sampled_from(["web", "web", "other"]), then=PAUSES)
    def start_by_hand(self, port, profile, then):
        self.upset(lambda: self.world.start_by_hand(port, profile), then)

    @when(lambda world: world.registry)
    @rule(replaced=st.booleans(), then=PAUSES)
    def kill_keeper(self, replaced, then):
        if replaced:
            self.do(self.world.kill_keeper, 0.1)
            self.click(requests.Status, then)
        else:  # its successor may come too late to carry on
            self.upset(self.world.kill_keeper, then)

    @rule(count=st.integers(1, 4))
    def lose_answers(self, count):
        self.world.computer.answers_to_lose = count
        self.world.promises.loses_answers = True

    def teardown(self):
        if self.world:
            try:
                if not self.failed:
                    self.leave_in_peace()
            finally:
                self.world.close()

    def leave_in_peace(self):
        world = self.world
        self.click(requests.Hurry, 1)
        if world.home.broken:
            self.upset(lambda: world.edit(broken=False), 0)
        if world.dsh and not world.dsh.thawed.is_set():
            self.upset(world.dsh.thawed.set, 0)
        self.click(requests.Status, 5)
        self.click(requests.Hurry, 5)
        for _ in range(30):
            if any(i.state.job for i in world.instances) or not all(
                t.done() for t in world.requests
            ):
                self.click(requests.Hurry, 10)
        if not world.dsh:
            self.upset(lambda: world.start_by_hand(PORT), 2)
        self.do(lambda: None, 2)
        self.do(world.open_tab, 200)
        while any(instance.delivering.locked() for instance in world.instances):
            self.do(lambda: None, 40)
        self.do(world.promises.check_at_rest, 0)
        world.computer.answers_to_lose = 0
        for _ in range(2):  # a message in doubt takes a click of its own
            self.click(requests.Resume, 5)
        self.do(world.promises.check_at_end, 0)


def play(count, seed, *, shrink=True):
    chosen = settings(
        max_examples=count,
        stateful_step_count=25,
        phases=[Phase.generate, Phase.shrink] if shrink else [Phase.generate],
        deadline=None,
        database=None,
        derandomize=False,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(with_seed(seed)(lambda: Histories()), settings=chosen)
