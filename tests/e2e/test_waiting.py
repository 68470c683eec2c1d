"""What the screens say about conversations that wait, and about missing variables."""

from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from dsh_rebound.demo import browsers
from dsh_rebound.demo.model import Call, End, Refuse
from tests.support.accessibility import serious_findings
from tests.support.browser import open_session, own_page

pytestmark = pytest.mark.needs("|".join(browsers.CHROMIUMS))


def test_a_wait_shows_its_end_and_one_conversation_resumes_under_a_pause(world, browser, shot):
    world.on("LATER", [Refuse(429, "Too many requests", "error", retry_after=7200)])
    world.on("LIMIT", ["More", End("max_tokens")])
    world.rules = {"repeating yourself": ["Fine."], "temporary error": ["Fine."]} | world.rules
    world.rules |= dict.fromkeys(("LOOP", "No files"), (Call("glob", {"pattern": "none"}),))
    world.begin(bridge=True)
    world.finished(world.new_session("LOOP"), 2)
    later = world.new_session("LATER")
    page, popup = open_session(browser, world.login_url), own_page(browser, "popup/index.html")
    for name, tab in (("popup", popup), ("page", page)):
        tab.bring_to_front()
        expect(tab.get_by_role("group", name="Waiting to continue")).to_contain_text(", in 1:5")
        shot(tab, f"scheduled-{name}")
    world.ok("config", "language", "zh-CN")
    expect(page.get_by_role("group", name="等待继续")).to_contain_text("继续，还剩 1:5")
    shot(page, "scheduled-zh")
    world.ok("config", "language", "en")
    page.get_by_role("button", name="Hide", exact=True).click()
    expect(page.get_by_role("group", name="Waiting to continue")).to_have_count(0)
    popup.bring_to_front()
    popup.get_by_role("button", name="Continue now").click()
    page.bring_to_front()
    assert world.finished(later, 2) == ["LATER", "<notice>"]

    world.ok("pause")
    sessions = [world.new_session("LIMIT") for _ in range(2)]
    card = page.get_by_role("group", name="Conversations wait to be resumed")
    expect(card.get_by_role("listitem")).to_have_count(2)
    shot(page, "held-two")
    assert serious_findings(page, "#dsh-rebound-cards") == []
    card.get_by_role("button", name="Resume:").first.click()
    expect(card.get_by_role("listitem")).to_have_count(1)
    card.get_by_role("button", name="Resume now").click()
    assert [world.finished(each, 2) for each in sessions] == [["LIMIT", "<notice>"]] * 2

    centre = own_page(browser, "options/index.html")
    expect(centre.get_by_role("group", name="All conversations")).to_contain_text("until resumed")
    expect(centre.get_by_role("button", name="End the pause")).to_be_visible()
    expect(centre.locator(".figures")).to_contain_text("Recoveries3Loops interrupted1")
    expect(centre.get_by_role("cell", name="Loop interrupted")).to_have_count(1)
    shot(centre.locator("#activity"), "decisions")


def test_missing_variables_are_named_before_a_start_and_a_person_can_go_on(world, browser, shot):
    world.dsh_env["MY_SETTING"] = "1"
    (world.home / ".env").write_text("DEEPSEEK_API_KEY=from-the-file\n")
    world.begin(bridge=True)
    cut = world.mid_answer()
    world.ok("stop", "--now")
    world.kill(world.keeper())

    console = own_page(browser, f"console/index.html?url={quote(world.url)}")
    popup = own_page(browser, "popup/index.html")
    for name, tab in (("console", console), ("popup", popup)):
        tab.bring_to_front()
        warning = tab.get_by_role("group", name="DSH would start without some variables")
        expect(warning.get_by_role("listitem")).to_have_text(["MY_SETTING"])
        shot(tab, f"variables-{name}")
    console.close()
    popup.get_by_role("button", name="Start", exact=True).click()

    held = popup.get_by_role("group", name="Conversations wait to be resumed")
    expect(held).to_contain_text("MY_SETTING")
    shot(popup, "variables-held")
    assert world.heard(cut) == ["SLOW"]
    held.get_by_role("button", name="Resume now").click()
    assert world.finished(cut, 2) == ["SLOW", "<notice>"]
