"""`dsh-rebound demo`: a throwaway DSH in mid-answer, to restart from a browser or from here."""

import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from dsh_rebound.demo import user
from dsh_rebound.demo.model import Request, Step, Wait
from dsh_rebound.demo.sandbox import Sandbox, dsh_executable, until
from dsh_rebound.dsh.api import events
from dsh_rebound.dsh.api.v0_2 import log_entries

Say = Callable[[str], None]

_QUESTION = "Count slowly, so that I can restart DSH in the middle."
_QUEUED = "This message waited in the queue. Did it survive?"
_LAST_NUMBER = 2000


def _script(request: Request) -> Iterator[Step]:
    if _QUEUED in request.news:
        yield "It did: the queued message ran after the restart."
    elif "DSH was restarted" in request.news:
        half = request.text.rpartition("Counting:")[2].split("\n")[0].split()
        last = int(half[-1]) if half and half[-1].isdigit() else 0
        yield f"Carrying on after the restart from {last}: {last + 1} {last + 2} {last + 3}. Done."
    else:
        yield "Counting:"
        for number in range(1, _LAST_NUMBER):
            yield from (f" {number}", Wait(seconds=0.4))


def _in_browser(box: Sandbox, say: Say) -> bool:
    """False if there is no screen or no browser."""
    if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ):
        return False
    from playwright.sync_api import Error

    from dsh_rebound.demo import browsers

    hint = 'Open the conversation and press "Restart DSH" or Alt+Shift+D. Close the browser to end.'
    if browsers.find(browsers.CHROMIUMS):
        with browsers.chromium(box, headless=False, no_viewport=True) as browser, suppress(Error):
            page = browser.open(box.login_url)
            browser.context.pages[0].close()
            say(hint)
            page.get_by_text("A conversation").first.click()
            browser.context.wait_for_event("close", timeout=0)
        return True
    if browsers.find(browsers.FIREFOXES):
        with browsers.firefox(box, headless=False) as client, suppress(OSError):
            client.navigate(box.login_url)
            say(hint)
            while client.window_handles:
                time.sleep(1)
        return True
    return False


def _in_terminal(box: Sandbox, session: str, say: Say) -> dict[str, Any]:
    say("Restarting it in mid-answer, with a message in its queue:")
    outcome = user.must(box, "restart", "--now")
    for step in outcome["steps"]:
        say(f"  {step['at'] - outcome['began']:5.2f} s  {step['phase']}")
    say(f"Restarted by {outcome['mechanism']} in {outcome['seconds']:.1f} s.")

    def answers() -> list[str] | None:
        said = [
            e.text
            for e in map(log_entries.parse, box.events(session))
            if isinstance(e, events.Said)
        ]
        return said if len(said) > 2 else None

    kept, *resumed = until(answers, what="the resumed answers")
    say(f"The answer so far, still in the chat: {kept}")
    say(f"The resumed answer: {resumed[0]}")
    say(f"The answer to the queued message: {resumed[1]}")
    return outcome | {"answers": resumed}


def run(say: Say, *, browser: bool) -> dict[str, Any]:
    dsh_executable()  # say that it is missing before anything else
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the sandbox is cleared away
    with Sandbox(_script) as box:
        say(f"Starting a throwaway DSH with a scripted model in {box.root}")
        user.must(
            box, "install", "--dsh-home", str(box.home), "--browser-dir", str(box.root / "chromium")
        )
        box.skip_welcome()
        box.start()
        session = box.new_session(_QUESTION)
        box.prompt(session, _QUEUED)
        until(lambda: box.model.requests and user.must(box, "status")["running"])
        return {} if browser and _in_browser(box, say) else _in_terminal(box, session, say)
