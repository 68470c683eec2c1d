import pytest
from playwright.sync_api import expect

from dsh_rebound.demo import browsers
from dsh_rebound.demo.model import End
from dsh_rebound.demo.sandbox import until
from tests.support.accessibility import serious_findings
from tests.support.browser import background, open_session, own_page, restart_button

pytestmark = pytest.mark.needs("|".join(browsers.CHROMIUMS))


def tab_to(page, target):
    for _ in range(80):
        if target.evaluate("(element) => element === document.activeElement"):
            return
        page.keyboard.press("Tab")
    raise AssertionError(f"{target} can't be reached by keyboard")


def test_settings_are_staged_saved_by_keyboard_and_shared_with_the_file(world, browser):
    world.configure()
    world.settings_file.write_text("# my own note\n[approval]\nexpiry_seconds = 60  # short\n")
    page = own_page(browser, "options/index.html")
    cap = page.get_by_label("Continuations in a row")
    expect(page.get_by_label("A request expires after")).to_have_value("60")
    expect(cap).to_be_disabled()

    policy = page.locator("select[name='recovery.policy']")
    tab_to(page, policy)
    page.keyboard.type("Long")
    expect(cap).to_have_value("8")
    page.keyboard.press("ArrowDown")
    tab_to(page, cap)
    page.keyboard.type("5")
    expect(page.get_by_text("Unsaved changes: 2")).to_be_visible()
    assert "manual" not in world.settings_file.read_text()
    tab_to(page, page.get_by_role("button", name="Save"))
    page.keyboard.press("Enter")

    expect(page.get_by_text("Saved.")).to_be_visible()
    values = world.ok("config")["values"]
    assert (values["recovery.policy"], values["manual.continuations"]) == ("manual", 5)
    assert world.settings_file.read_text().startswith(
        "# my own note\n[approval]\nexpiry_seconds = 60  # short"
    )

    cap.fill("7")
    page.get_by_role("button", name="Discard").click()
    expect(cap).to_have_value("5")
    world.settings_file.write_text("[recovery]\npolicy = 'wild'\n")
    expect(page.get_by_role("alert")).to_contain_text("recovery.policy must be one of")


def test_it_controls_dsh_and_recovery_in_both_languages_and_themes(world, browser, shot):
    world.configure(recovery={"policy": "manual"}, manual={"wait_seconds": 0})
    world.on("LIMIT", ["More", End("max_tokens")])
    world.begin(bridge=True)
    dsh = open_session(browser, world.login_url)
    with browser.context.expect_page() as opened:
        dsh.get_by_role("button", name="Control centre").click()
    page = opened.value
    state = page.locator(".instance .state")
    history = page.get_by_role("group", name="History").get_by_role("row")

    for count, (name, after) in enumerate(
        [("Restart", "Running"), ("Stop", "Stopped"), ("Start", "Running")], 2
    ):
        page.get_by_role("button", name=name, exact=True).click()
        expect(history).to_have_count(count)
        expect(state).to_have_text(after)

    everyone = page.get_by_role("group", name="All conversations")
    everyone.get_by_role("button", name="Pause until resumed").click()
    expect(everyone).to_contain_text("paused until resumed")
    session = world.new_session("LIMIT")
    expect(page.get_by_role("group", name="Recovery decisions")).to_contain_text(
        "recovery is paused"
    )
    worker = background(browser)
    [notification] = until(lambda: worker.evaluate("chrome.notifications.getAll()"))
    shot(page, "control-centre", full_page=True)
    for scheme in ("light", "dark"):
        for tab, within in ((page, "html"), (dsh, "#dsh-rebound-cards, #dsh-rebound-button")):
            tab.emulate_media(color_scheme=scheme)
            tab.bring_to_front()
            assert serious_findings(tab, within) == []

    press = "([id, index]) => chrome.notifications.onButtonClicked.dispatch(id, index)"
    worker.evaluate(press, [notification, 0])
    assert world.finished(session, 2) == ["LIMIT", "<notice>"]
    worker.evaluate(press, [notification, 1])
    expect(everyone).to_contain_text("paused until ")
    expect(page.locator(".figures")).to_contain_text("Recoveries1")

    page.bring_to_front()
    page.get_by_role("button", name="Check plugins").click()
    expect(page.get_by_text("Plugin check: Passed")).to_be_visible()
    page.locator("select[name=language]").select_option("zh-CN")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("heading", name="控制中心")).to_be_visible()
    expect(page.get_by_label("连续继续的次数")).to_be_visible()
    expect(restart_button(dsh)).to_have_count(0)
    expect(dsh.get_by_role("button", name="重启 DSH")).to_be_attached()
    shot(page, "control-centre-zh", full_page=True)
    popup = own_page(browser, "popup/index.html")
    expect(popup.get_by_role("button", name="重启", exact=True)).to_be_visible()
    assert serious_findings(popup) == []
