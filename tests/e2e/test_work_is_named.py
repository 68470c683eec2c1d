"""What the screen shows of a cut answer, and of the work that a restart ends."""

import pytest
from playwright.sync_api import expect

from dsh_rebound.demo import browsers
from dsh_rebound.demo.model import Call
from tests.support.browser import Popup, open_session, press_shortcut, restart_button
from tests.support.world import HALF, RESUMED

pytestmark = pytest.mark.needs("|".join(browsers.CHROMIUMS), "bwrap")

SERVER = Call("bash", {"command": "sleep 600", "description": "x", "run_in_background": True})


@pytest.mark.parametrize("bridge", [True, False])
def test_the_answer_stays_on_the_screen_with_no_error_and_the_work_is_named(
    world, browser, shot, bridge
):
    world.on(
        "WORK", [SERVER, Call("subagent", {"description": "count files", "prompt": "SLOW child"})]
    )
    world.on("started subagent", world.rules["SLOW"])
    world.begin(bridge=bridge)
    session = world.new_session("WORK")
    page = open_session(browser, world.login_url, session)
    expect(page.get_by_text(HALF, exact=True)).to_be_visible()

    restart_button(page).click()
    question = page.get_by_role("dialog", name="Interrupt running work?")
    for text in ("sleep 600", "Subagent: count files"):
        expect(question).to_contain_text(text)
    shot(page, "work-question")
    question.get_by_role("button", name="Restart now").click()

    expect(page.get_by_text(RESUMED)).to_be_visible()
    expect(page.get_by_text("Background job: sleep 600")).to_be_visible()
    shot(page, f"work-ended-{bridge}")
    expect(page.get_by_text(HALF, exact=True)).to_be_visible()
    expect(page.get_by_text("Task stopped")).to_have_count(0)


def test_the_shortcut_on_another_site_names_a_job_before_it_ends_it(world, browser):
    world.on("SERVE", [SERVER])
    world.begin(bridge=True)
    world.finished(world.new_session("SERVE"))
    page, boot = browser.context.new_page(), world.ok("status")["boot_id"]
    page.goto("data:text/html,<input autofocus>")

    popup = Popup(browser, page, lambda: press_shortcut(page))

    popup.shows("sleep 600")
    assert world.ok("status")["boot_id"] == boot
    popup.press("Restart now")
    last = world.status_when(lambda status: status["last"])["last"]
    assert [work["label"] for work in last["ended"]] == ["sleep 600"]
