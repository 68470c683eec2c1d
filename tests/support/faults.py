"""Kill everything at every phase, and count what is lost: `python -m tests.support.faults 200`."""

import itertools
import random
import sys
import time
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, suppress

import msgspec
import psutil
from playwright.sync_api import Error as BrowserError

from dsh_rebound.demo import browsers
from dsh_rebound.demo.model import Wait
from dsh_rebound.dsh.api import events
from dsh_rebound.protocol import requests
from tests.support.browser import STILL, open_session, restart_button
from tests.support.world import CARRY_ON, HALF, World

VICTIMS = ("browser", "host", "keeper", "DSH")
PHASES = ("rehearse", "drain", "record", "stop", "start", "verify", "resume")


class Trial:
    def __init__(self, world, seed):
        self.world, self.random = world, random.Random(seed)
        self.stack, self.page = ExitStack(), None
        world.configure(restart={"storm_restarts": 1000, "drain_seconds": 0.3})
        world.on(CARRY_ON, ["Carrying", Wait(seconds=0.2), " on."])
        # Asked to write its answer again, the model does.
        world.on("write it again in full", [HALF, Wait(seconds=0.2), ", once more."])

    def open_browser(self):
        if not self.page:
            browser = self.stack.enter_context(browsers.chromium(self.world, **STILL))
            # The token changes at each boot, so the browser borrows our cookie.
            url, jar = self.world.url, self.world.http.cookies
            browser.context.add_cookies(
                [{"name": k, "value": v, "url": url} for k, v in jar.items()]
            )
            self.page = open_session(browser, url)

    def close_browser(self):
        self.page = None
        with suppress(BrowserError):
            self.stack.close()

    def victims(self, victim):
        world = self.world
        if victim == "browser":
            return [p for p in world.processes() if "chrom" in p.name()]
        if victim == "keeper":
            return [world.keeper()]
        return world.dshs() if victim == "DSH" else world.running("dsh-rebound-host")

    def play(self, victim, phase):
        world = self.world
        self.open_browser()
        queues = [[f"message {n}" for n in range(self.random.randint(1, 3))] for _ in range(2)]
        sessions = [world.mid_answer(*queue) for queue in queues]
        before = world.status_when(lambda status: len(status["running"]) == 2 and not status["job"])
        doomed = self.victims(victim)
        with world.connect() as watcher:
            watcher.send(msgspec.json.encode(requests.Watch()))
            restart_button(self.page).click()
            self.page.get_by_role("button", name="When they finish").click(no_wait_after=True)
            self.await_phase(watcher, phase, before)
        time.sleep(self.random.choice([0, 0, 0.01, 0.05]))
        # From `start` on, DSH may be another process.
        for process in self.victims(victim) if victim == "DSH" and phase in PHASES[4:] else doomed:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        if victim == "browser":
            self.close_browser()

        def over(status):
            return not status["job"] and (status["boot_id"] != before["boot_id"] or victim == "DSH")

        world.status_when(over)
        if victim == "DSH":  # a DSH that was killed outside a restart waits for a person
            time.sleep(0.2)
            world.status_when(lambda status: not status["job"])
            world.ok("start")
        for session, queue in zip(sessions, queues, strict=True):
            heard = world.finished(session, 2)
            cuts = sum(ending in ("interrupted", "stopped") for ending in world.endings(session))
            chat = [said.text for said in world.log(session, events.Said)]
            # Only a DSH that is killed before it has saved the answer needs it written again.
            assert chat[0] == HALF or (victim == "DSH" and chat[0].startswith(HALF)), chat
            assert [text for text in heard if text != "<notice>"] == ["SLOW", *queue], heard
            assert heard[1] == "<notice>" and heard.count("<notice>") <= cuts, heard
        assert len(world.dshs()) == 1 and not world.status_when(bool)["held"]

    @staticmethod
    def await_phase(watcher, phase, before):
        while True:
            overview = msgspec.json.decode(watcher.receive(), type=requests.Reply).overview
            if overview:
                [view] = overview.instances
                done = not view.job and view.boot_id != before["boot_id"]
                if done or (view.job and phase in [step.phase for step in view.job.steps]):
                    return


def run(rounds, seed, *, bridge):
    """Every pair of victim and phase comes up once before any comes up again."""
    pairs, tally = list(itertools.product(VICTIMS, PHASES)), Counter()
    with World() as world:
        trial = Trial(world, seed)
        trial.random.shuffle(pairs)
        by_victim = [[pair for pair in pairs if pair[0] == victim] for victim in VICTIMS]
        pairs = [pair for turn in zip(*by_victim, strict=True) for pair in turn]
        world.skip_welcome()
        world.begin(bridge=bridge)
        try:
            for victim, phase in itertools.islice(itertools.cycle(pairs), rounds):
                print(f"round {tally.total() + 1}: {victim} at {phase}", flush=True)
                trial.play(victim, phase)
                tally[victim] += 1
        except Exception:
            print(world.post_mortem(), traceback.format_exc())
            raise AssertionError(f"Round {tally.total() + 1} failed.") from None
        finally:
            trial.close_browser()
    return tally


if __name__ == "__main__":
    half = int(sys.argv[1]) // 2
    with ProcessPoolExecutor() as pool:
        runs = [pool.submit(run, half, seed, bridge=seed == 1) for seed in (1, 2)]
        with_bridge, without = (each.result() for each in runs)
    print(f"Nothing lost or doubled. Killed, with the bridge: {with_bridge}; without: {without}")
