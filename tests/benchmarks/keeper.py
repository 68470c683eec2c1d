"""What the keeper costs: memory, processor, `status`, the content script, and many sessions."""

import itertools
import statistics
import subprocess
import sys
import threading
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from dsh_rebound.base import paths
from dsh_rebound.demo import browsers
from dsh_rebound.demo.model import Wait
from dsh_rebound.demo.sandbox import until
from dsh_rebound.protocol import requests
from tests.benchmarks.stage import Tab, calm, furnish
from tests.support.world import CARRY_ON, World


def _cost(process, seconds):
    before = sum(process.cpu_times()[:2])
    time.sleep(seconds)
    return (sum(process.cpu_times()[:2]) - before) / seconds * 100, process.memory_info().rss / 1e6


def _stream(_):
    for number in itertools.count():
        yield from (f"word{number} ", Wait(seconds=0.05))


def footprint():
    with World() as world:
        furnish(world, 5)
        world.begin(bridge=True)
        with browsers.chromium(world) as browser:
            Tab(browser, world)
            world.ok("restart")
            time.sleep(32)  # past the boot's probation
            idle_cpu, idle_mb = _cost(world.keeper(), 30)
            status, command = (
                [],
                [Path(sys.executable).with_name("dsh-rebound"), "status", "--json"],
            )
            for _ in range(15):
                began = time.perf_counter()
                subprocess.run(command, env=world.env, check=True, capture_output=True)
                status.append(time.perf_counter() - began)
            detect = _content_script_ms(world, browser)
        go = threading.Event()
        world.on("STREAM", lambda request: itertools.chain([Wait(go)], _stream(request)))
        for _ in range(50):
            world.new_session("STREAM")
        world.status_when(lambda view: len(view["running"]) == 50)
        go.set()
        busy_cpu, busy_mb = _cost(world.keeper(), 20)
    return {
        "idle keeper, % of a core": idle_cpu,
        "idle keeper, MB": idle_mb,
        "50 sessions at 20 chunks a second, % of a core": busy_cpu,
        "50 sessions at 20 chunks a second, MB": busy_mb,
        "`status` as a whole process, ms": statistics.median(status) * 1000,
        "content script on a page of 20,000 elements that is not DSH, ms": detect,
    }


class _Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


def _content_script_ms(world, browser):
    (world.work / "index.html").write_text("<div><a href=#>link</a></div>" * 10_000)
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(_Quiet, directory=world.work))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    source = (paths.shipped("extension") / "content/detect.js").read_text()
    timed = (
        f"() => {{ const began = performance.now(); {source}\n return performance.now() - began }}"
    )
    page, times = browser.context.new_page(), []
    for _ in range(7):
        page.goto(f"http://127.0.0.1:{server.server_port}/")
        times.append(page.evaluate(timed))
    server.shutdown()
    return statistics.median(times)


def sessions(rounds, stored, running):
    """Our share is all but DSH's own stop and boot, up to the first resumed model request."""
    shares, firsts, wholes = [], [], []
    with World() as world:
        furnish(world, stored)
        world.configure(restart={"storm_restarts": 1000})
        world.on(CARRY_ON, ["Carrying on", Wait()])
        world.begin(bridge=True)
        for _ in range(running):
            world.mid_answer("queued")
        for _ in range(rounds + 1):
            time.sleep(2)
            calm(world)
            count, began = len(world.model.requests), time.time()
            done = world.ask(requests.Restart(url=world.url, now=True))
            until(lambda n=count: len(world.model.requests) == n + running, 120)
            at = {step["phase"]: step["at"] for step in done["steps"]}
            first = world.model.requests[count].at - at["resume"]
            firsts.append(first)
            shares.append(at["stop"] - began + first)
            wholes.append(world.model.requests[-1].at - at["resume"])
    return {
        "our share, ms": statistics.median(shares[1:]) * 1000,
        "first resumed request after verify, ms": statistics.median(firsts[1:]) * 1000,
        "last resumed request after verify, ms": statistics.median(wholes[1:]) * 1000,
    }
