"""From a broken profile, through the recovery console, back to a working DSH."""

from contextlib import suppress

import pytest
from playwright.sync_api import Error, expect

from dsh_rebound.demo import browsers
from dsh_rebound.demo.sandbox import until
from tests.support.accessibility import serious_findings
from tests.support.browser import badge, composer, open_session, restart_button
from tests.support.world import RESUMED

pytestmark = pytest.mark.needs("|".join(browsers.CHROMIUMS), "bwrap")

BOMB = "export function apply() {\n  setTimeout(() => { throw new Error('<b>boom</b>') }, 10)\n}"


def console_of(browser, page):
    def find():
        page.wait_for_timeout(50)
        return [other for other in browser.context.pages if "/console/" in other.url]

    return until(find, 60, "the console")[0]


def test_restart_anyway_fails_and_safe_mode_brings_back_dsh_and_the_cut_turn(world, browser, shot):
    world.configure(rehearsal={"rounds": 1})
    patch = world.home / "cordis.patch.yml"
    patch.write_text(patch.read_text() + world.plugin("mine", "export function apply() {}"))
    world.begin(bridge=True)
    page = open_session(browser, world.login_url, world.mid_answer())
    world.plugin("mine", f"console.error('key', process.env.DEEPSEEK_API_KEY)\n{BOMB}")

    restart_button(page).click()
    page.get_by_role("button", name="When they finish").click()
    expect(page.get_by_role("alert", name="would not come back")).to_contain_text("<b>boom</b>")
    shot(page, "rehearsal-failed")
    page.get_by_role("button", name="Restart anyway").click()
    page.get_by_role("button", name="Restart now").click()

    console = console_of(browser, page)
    expect(console.get_by_text("To blame: mine")).to_be_visible()
    expect(console.get_by_text("Exit code: 1")).to_be_visible()
    expect(console.get_by_role("group", name="Boot log")).to_contain_text("key [redacted]")
    expect(console.get_by_role("group", name="History")).to_contain_text("DSH would not come back")
    assert badge(browser) == "!"
    shot(console, "console", full_page=True)
    console.evaluate(
        "void (navigator.clipboard.writeText = async (text) => (window.copied = text))"
    )
    console.get_by_role("button", name="Copy a report").click()
    report = until(lambda: console.evaluate("window.copied"))
    assert "Blamed: mine" in report and world.dsh_env["DEEPSEEK_API_KEY"] not in report
    assert serious_findings(console) == []

    with console.expect_event("close", timeout=60_000):
        console.get_by_role("button", name="Start in safe mode").click()
    expect(page.get_by_text(RESUMED)).to_be_visible()
    expect(page.get_by_role("group", name="Safe mode")).to_contain_text("mine")
    shot(page, "safe-mode")


def test_a_death_after_a_bad_edit_blames_it_and_a_refreshed_tab_rolls_back(world, browser, shot):
    world.configure(rehearsal={"watch": False})
    world.begin(bridge=True)
    world.new_session()
    page = open_session(browser, world.login_url)
    composer(page).fill("my draft")
    patch = world.home / "profiles/web/cordis.patch.yml"
    good = patch.read_text()

    patch.write_text(world.plugin("newcomer", "process.exit(3)"))

    console = console_of(browser, page)
    expect(console.get_by_text("To blame: newcomer")).to_be_visible()
    console.close()
    with suppress(Error):  # the browser's own error page, for a moment
        page.reload()
    expect(page.get_by_role("heading", name="Recovery console")).to_be_visible()
    page.get_by_role("button", name="Retry").click()
    expect(page.get_by_role("alert")).to_contain_text("exited before it was ready")
    page.get_by_role("button", name="Roll back…").click()
    expect(page.locator(".diff .removed").last).to_contain_text("newcomer")
    page.emulate_media(color_scheme="dark")
    shot(page, "rollback", full_page=True)
    assert patch.read_text() != good
    page.get_by_role("button", name="Roll back", exact=True).click()

    expect(composer(page)).to_have_text("my draft")
    assert page.url == world.url and patch.read_text() == good


def test_a_reload_in_mid_restart_shows_the_phase_and_ends_in_dsh(world, browser):
    slow = "export const apply = (ctx) => void ctx.effect(() => () => new Promise((go) => setTimeout(go, 2000)))"
    world.begin(bridge=True, command=world.with_plugin("slow", slow))
    page = open_session(browser, world.login_url, world.mid_answer())
    restart_button(page).click()
    page.get_by_role("button", name="When they finish").click()
    page.reload()
    expect(restart_button(page)).to_contain_text("Waiting")
    page.get_by_role("button", name="Restart now").click()
    world.status_when(lambda status: status["state"] != "running")
    with suppress(Error):
        page.reload()
    expect(page.get_by_role("heading", name="Recovery console")).to_be_visible()
    expect(page.get_by_text(RESUMED)).to_be_visible()
