"""From the click to a usable page, beside DSH's own stop and boot and the usual plugin's way."""

import shutil
import statistics
import subprocess
import time
from collections import defaultdict

from dsh_rebound.demo import browsers, user
from dsh_rebound.demo.model import Call
from tests.benchmarks.stage import Tab, calm, furnish
from tests.support.browser import Popup, press_shortcut, restart_button
from tests.support.world import World

USUAL_PLUGIN = """
export const inject = ['connection']
const boot = String(Math.random())
export function apply(ctx) {
  const route = (path, fetch) => ctx.connection.fetch.register({ path, methods: ['GET'], requestBody: 'buffered', fetch })
  route('/api/usual/boot', async () => new Response(boot))
  route('/api/usual/restart', async () => {
    process.once('exit', () => process.execve(process.execPath, [process.execPath, ...process.argv.slice(2)], process.env))
    setTimeout(() => process.kill(process.pid, 'SIGTERM'), 300)
    return new Response(boot)
  })
}
"""
USUAL_PAGE = """async () => {
  const old = await (await fetch('api/usual/restart')).text()
  const poll = async () => {
    const response = await fetch('api/usual/boot').catch(() => null)
    if (response?.ok && (await response.text()) !== old) location.reload()
    else setTimeout(poll, 1000)
  }
  setTimeout(poll, 1000)
}"""


class Untouched(World):
    """A DSH that nothing of ours looks after: the extension has no right to this address."""

    @property
    def url(self):
        return f"http://127.0.0.2:{self.port}/"

    @property
    def command(self):
        return [*super().command, "--host", "127.0.0.2"]

    def floor(self):
        """SIGTERM, exit, boot, URL printed."""
        began = time.time()
        self.dsh.terminate()
        self.dsh.wait()
        self.dsh = self.spawn(self.words, stdout=subprocess.PIPE)
        while b"dsh web: http" not in self.dsh.stdout.readline():
            pass
        return time.time() - began


class Ways:
    """Each method restarts once, and gives the moment at which it was asked for."""

    def __init__(self, world, browser, tab):
        self.world, self.browser, self.page, self.session = world, browser, tab.page, tab.session
        self.popup = None

    def sidebar(self, before_click=lambda: None):
        restart_button(self.page).hover()
        self.page.wait_for_timeout(150)  # no hand is quicker
        before_click()
        began = time.time()
        self.page.mouse.down()
        self.page.mouse.up()
        return began

    def sidebar_cold_keeper(self):
        return self.sidebar(self.world.keeper().kill)

    def toolbar(self):
        self.popup = Popup(self.browser, self.page)
        place = self.popup.place_of("Restart")
        self.page.wait_for_timeout(500)
        began = time.time()
        self.popup.click(place)
        return began

    def shortcut(self):
        began = time.time()
        press_shortcut(self.page)
        return began

    def cli(self):
        began = time.time()
        self.world.spawn([*user.COMMAND, "restart"], env=self.world.env)
        return began

    def cli_cold_keeper(self):
        self.world.keeper().kill()
        return self.cli()

    def agent(self):
        """From the model's last word."""
        ended = []
        self.world.on("Accepted.", lambda _: ended.append(time.time()) or ["Done."])
        self.world.on("RESTART", [Call("dsh_restart")])
        self.world.prompt(self.session, "RESTART")
        while not ended:
            time.sleep(0.01)
        return ended[0]

    def warm_up(self):
        """The first restart through us fills the caches that all later ones use."""
        self.world.ok("restart")
        self.page.wait_for_timeout(4000)

    def tidy(self):
        if self.popup:
            self.popup.close()
            self.popup = None


WAYS = ("sidebar", "toolbar", "shortcut", "cli", "agent", "sidebar_cold_keeper", "cli_cold_keeper")


def measure(rounds, sessions, plugins, *, reload=False, ways=WAYS):
    """Medians in seconds. Each round takes every way once, and the yardsticks twice."""
    times = defaultdict(list)
    with Untouched() as untouched, World() as world:
        for each in (untouched, world):
            each.dsh_env |= {"WHEEL_MOVING_REVISIONS": "1"} if reload else {}
        furnish(world, sessions, plugins)
        shutil.copytree(world.home, untouched.home, symlinks=True, dirs_exist_ok=True)
        untouched.words = untouched.with_plugin("usual", USUAL_PLUGIN)
        untouched.dsh = untouched.start(untouched.words)
        world.begin(bridge=True)
        with browsers.chromium(world) as browser:
            usual, ours = Tab(browser, untouched), Tab(browser, world)
            doing = Ways(world, browser, ours)
            doing.warm_up()
            for _ in range(rounds):
                for mechanism in ("in-place", "relaunch"):
                    usual.page.goto("about:blank")
                    calm(world, untouched)
                    times["floor"].append(untouched.floor())
                    usual.page.goto(untouched.url)
                    usual.page.bring_to_front()
                    calm(world, untouched)
                    began = time.time()
                    usual.page.evaluate(USUAL_PAGE)
                    times["baseline"].append(usual.reloaded_after(began))
                    ours.page.bring_to_front()
                    restart = {"mechanism": mechanism, "storm_restarts": 1000}
                    world.configure(restart=restart, approval={"required": False})
                    for way in ways:
                        calm(world, untouched)
                        began = getattr(doing, way)()
                        back = ours.reloaded_after if reload else ours.usable_after
                        times[f"{mechanism}, {way}"].append(back(began))
                        last = world.status_when(lambda status: not status["job"])["last"]
                        assert (last["ok"], last["mechanism"]) == (True, mechanism), last
                        doing.tidy()
    return {name: statistics.median(values) for name, values in times.items()}


def report(medians):
    floor, baseline = medians["floor"], medians["baseline"]
    yield "| Way | Seconds | Times the floor | Faster than the baseline |\n|---|---|---|---|"
    for name, seconds in medians.items():
        ratios = f"{seconds / floor:.2f} | {baseline / seconds:.2f}x"
        yield f"| {name.replace('_', ' ')} | {seconds:.2f} | {ratios} |"
