"""The same extension in Firefox."""

import os
from contextlib import suppress
from pathlib import Path

import pytest
from marionette_driver.errors import MarionetteException

from dsh_rebound.demo import browsers
from tests.support.firefox import Firefox
from tests.support.world import HALF, RESUMED

pytestmark = pytest.mark.needs("|".join(browsers.FIREFOXES))


def test_button_toolbar_and_shortcut_resume_an_answer_and_the_console_replaces_the_error_page(
    world,
):
    world.start()
    session = world.mid_answer("queued")
    with browsers.firefox(world) as client:
        fox = Firefox(client)
        fox.open_session(world.login_url)
        fox.shows(HALF)
        world.status_when(lambda status: status["running"])
        client.execute_script("document.body.dataset.mark = 'kept'")

        fox.press("Restart DSH")
        if folder := os.environ.get("DSH_REBOUND_SCREENSHOTS"):
            Path(folder, "firefox.png").write_bytes(client.screenshot(format="binary"))
        fox.press("Restart now")
        fox.shows(RESUMED)
        world.finished(session, 3)

        world.status_when(lambda status: not status["job"])
        world.prompt(session, "SLOW again")
        fox.shows(HALF, 2)
        world.status_when(lambda status: status["running"])
        fox.open_popup()
        fox.press_in_popup("Restart")
        fox.press_in_popup("Restart now")
        fox.shows(RESUMED, 2)
        fox.close_popup()

        world.status_when(lambda status: not status["job"])
        world.prompt(session, "SLOW once more")
        fox.shows(HALF, 3)
        world.status_when(lambda status: status["running"])
        fox.press_shortcut()
        fox.press("Restart now")
        fox.shows(RESUMED, 3)
        assert world.finished(session, 7).count("<notice>") == 3
        assert client.execute_script("return document.body.dataset.mark") == "kept"

        world.ok("stop")
        with suppress(MarionetteException):  # the error page, for a moment
            client.refresh()
        fox.shows("Recovery console")
        fox.press("Start")
        fox.shows(RESUMED)
        assert client.get_url() == world.url
