"""Homes and pages to measure on."""

import time

from playwright.sync_api import Error

from dsh_rebound.demo.sandbox import until

WATCH_CONNECTION = """
window.WebSocket = class extends WebSocket {
  constructor(...given) {
    super(...given)
    this.addEventListener('message', function listen({ data }) {
      if (!String(data).includes('"type":"ready"')) return
      this.removeEventListener('message', listen)
      const note = () => document.querySelector('[data-composer-input][contenteditable=true]')
        ? console.debug('usable', Date.now(), performance.timeOrigin) : setTimeout(note, 4)
      note()
    })
  }
}
"""


def furnish(world, sessions, plugins=0):
    """Fill a home with finished conversations and healthy plugins. DSH must not run yet."""
    world.skip_welcome()
    with (world.home / "cordis.patch.yml").open("a") as patch:
        for number in range(plugins):
            source = f"export function apply(ctx) {{ ctx.on('ready', () => {number}) }}"
            patch.write(world.plugin(f"plugin-{number}", source))
    dsh = world.start()
    for start in range(0, sessions, 25):
        batch = [world.new_session("hello") for _ in range(min(25, sessions - start))]
        for session in batch:
            world.finished(session)
    dsh.terminate()
    dsh.wait()


class Tab:
    """A DSH page that says when it is usable: connected to a finished boot, with its composer."""

    def __init__(self, browser, world):
        self.session = world.new_session("hello")
        world.finished(self.session)
        self.page = browser.context.new_page()
        self._usable_at = self._loaded_at = 0
        self.page.add_init_script(WATCH_CONNECTION)
        self.page.on("console", self._note)
        self.page.goto(world.login_url)
        self.page.get_by_text("A conversation", exact=True).first.click()

    def _note(self, message):
        if message.text.startswith("usable "):
            self._usable_at, self._loaded_at = (float(ms) / 1000 for ms in message.text.split()[1:])

    def reloaded_after(self, began):
        return self.usable_after(began, loaded_after=began)

    def usable_after(self, began, loaded_after=0):
        def back():
            try:
                self.page.wait_for_timeout(100)
            except Error:
                return False
            return self._usable_at > began and self._loaded_at > loaded_after

        until(back, 120, "the page to be usable")
        return self._usable_at - began


def calm(*worlds):
    """Wait until the machine has stopped working off the last restart."""
    time.sleep(1.5)  # DSH's look at its profile, which a restart puts off
    processes = [process for world in worlds for process in world.processes()]

    def used():
        return sum(sum(p.cpu_times()[:2]) for p in processes if p.is_running())

    for _ in range(60):
        before = used()
        time.sleep(0.4)
        if used() - before < 0.04:
            return
