"""Restarts from the sidebar, the toolbar and the keyboard, through the real native host."""

import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from dsh_rebound.demo import browsers
from dsh_rebound.demo.model import Call
from dsh_rebound.demo.sandbox import until
from tests.support.browser import (
    Popup,
    background,
    badge,
    composer,
    open_session,
    own_page,
    press_shortcut,
    reloaded,
    restart_button,
)
from tests.support.world import HALF, RESUMED

pytestmark = pytest.mark.needs("|".join(browsers.CHROMIUMS))

SCROLLER = """[...document.querySelectorAll('[data-slot="main"] *')].find(
    (e) => e.scrollHeight > e.clientHeight + 500 && getComputedStyle(e).overflowY !== 'visible')"""


def new_boot(world, before):
    return world.status_when(lambda s: s["boot_id"] != before["boot_id"] and not s["job"])


def test_button_toolbar_and_shortcut_each_resume_an_answer_with_only_the_cookie(
    world, browser, shot
):
    world.start()
    session = world.mid_answer("queued")
    url = world.login_url.replace("127.0.0.1", "localhost")
    page = open_session(browser, url, session)
    expect(page.get_by_text(HALF)).to_be_visible()
    world.status_when(lambda status: status["running"])
    composer(page).fill("my draft")

    restart_button(page).click()
    expect(page.get_by_role("dialog", name="Interrupt running work?")).to_be_visible()
    shot(page, "question")
    page.get_by_role("button", name="When they finish").click()
    expect(page.get_by_text("It goes ahead anyway in")).to_be_visible()
    expect(restart_button(page)).to_contain_text("Waiting")
    assert badge(browser) == "…"
    shot(page, "drain")
    page.get_by_role("button", name="Restart now").click()
    expect(page.get_by_text(RESUMED)).to_have_count(1)
    world.finished(session, 3)

    world.status_when(lambda status: not status["job"])
    world.prompt(session, "SLOW again")
    expect(page.get_by_text(HALF)).to_have_count(2)
    popup = Popup(browser, page)
    popup.shows("relaunch")
    popup.press("Restart")
    popup.press("Restart now")
    expect(page.get_by_text(RESUMED)).to_have_count(2)
    popup.shows("Running")
    popup.close()

    world.status_when(lambda status: not status["job"])
    world.prompt(session, "SLOW once more")
    expect(page.get_by_text(HALF)).to_have_count(3)
    press_shortcut(page)
    expect(page.get_by_role("button", name="Restart now")).to_be_visible()
    press_shortcut(page)
    expect(page.get_by_text(RESUMED)).to_have_count(3)

    assert world.finished(session, 7).count("<notice>") == 3
    assert page.url.startswith(f"http://localhost:{world.port}/") and not reloaded(page)
    expect(composer(page)).to_have_text("my draft")


def test_every_tab_comes_back_in_place_with_its_scroll_also_after_a_restart_by_hand(
    world, browser, shot
):
    world.on("LONG", ["\n\n".join(f"Paragraph {number}." for number in range(200))])
    dsh = world.begin(bridge=True)
    session = world.new_session("LONG")
    world.finished(session)
    other, page = (open_session(browser, world.login_url, session) for _ in range(2))
    page.mouse.move(700, 300)
    page.mouse.wheel(0, -2000)
    page.wait_for_timeout(500)
    scrolled = page.evaluate(f"{SCROLLER}.scrollTop")

    before = world.ok("status")
    restart_button(page).click()
    assert new_boot(world, before)["pid"] == dsh.pid
    expect(restart_button(page)).to_have_text("Restart DSH")
    page.wait_for_timeout(1000)
    assert abs(page.evaluate(f"{SCROLLER}.scrollTop") - scrolled) < 5

    dsh.terminate()
    dsh.wait()
    expect(page.get_by_role("button", name="Start DSH", exact=True)).to_be_visible()
    world.start()
    world.prompt(session, "after the restart")
    for tab in (page, other):
        expect(tab.get_by_text("after the restart").first).to_be_attached()
        assert not reloaded(tab)

    page.evaluate("document.getElementById('dsh-rebound-button').remove()")
    expect(restart_button(page)).to_be_visible()
    shot(page, "light")
    page.emulate_media(color_scheme="dark")
    shot(page, "dark", animations="disabled")
    page.get_by_role("button", name="Collapse sidebar").click()
    until(lambda: restart_button(page).bounding_box()["width"] == 36)
    shot(page, "collapsed", animations="disabled")

    world.ok("config", "restart.always_reload", "true")
    with page.expect_event("load"):
        world.ok("restart")


def test_changed_bundles_and_a_cookie_that_is_no_longer_valid_take_one_reload(world, browser):
    world.dsh_env["WHEEL_MOVING_REVISIONS"] = "1"
    world.start()
    session = world.mid_answer()
    page = open_session(browser, world.login_url, session)
    [old] = browser.context.cookies()
    restart_button(page).click()
    page.get_by_role("button", name="When they finish").click()
    composer(page).fill("my draft")
    (world.home / ".credentials.yaml").unlink()
    loads = []
    page.on("load", loads.append)

    page.get_by_role("button", name="Restart now").click()

    expect(page.get_by_text(RESUMED)).to_be_visible()
    page.wait_for_timeout(4000)  # a page on old bundles goes blank after about three seconds
    expect(composer(page)).to_have_text("my draft")
    [new] = browser.context.cookies()
    assert len(loads) == 1 and "token" not in page.url
    assert new["name"] == old["name"] and new["value"] != old["value"] and new["httpOnly"]
    assert new["value"] not in world.stored()


def test_dsh_comes_back_and_resumes_although_the_browser_dies_in_the_gap(world):
    world.start()
    session = world.mid_answer("queued")
    [old] = world.dshs()
    with browsers.chromium(world) as browser:
        page = open_session(browser, world.login_url, session)
        world.status_when(lambda status: status["running"])
        restart_button(page).click()
        page.get_by_role("button", name="Restart now").click()
        world.wait_gone(old)
        world.kill(*world.running("dsh-rebound-host"), world.keeper())
    world.status_when(lambda status: status["login"] and not status["job"])
    assert world.finished(session, 3) == ["SLOW", "<notice>", "queued"]
    assert len(world.dshs()) == 1


def test_an_agents_request_shows_everywhere_as_text_and_only_a_real_click_approves(
    world, browser, shot
):
    reason = "<img src=x onerror=alert(1)> a new plugin"
    world.on(
        "ASK", [Call("dsh_restart", {"reason": reason, "continue_prompt": "Test the plugin."})]
    )
    world.on(
        "JOB",
        [Call("bash", {"command": "sleep 600", "description": "x", "run_in_background": True})],
    )
    world.on("Test the plugin.", ["Testing it now."])
    world.begin(bridge=True)
    session = world.new_session("JOB")
    world.finished(session)
    world.call("terminal/create", agentId=session, request={"id": "t1", "cols": 80, "rows": 24})
    page = open_session(browser, world.login_url, session)
    restart_button(page).click()
    question = page.get_by_role("dialog", name="Interrupt running work?")
    expect(question).to_contain_text("sleep 600")
    expect(question).to_contain_text("These terminals will close")
    page.keyboard.press("Escape")
    expect(question).to_be_hidden()

    world.prompt(session, "ASK")
    card = page.get_by_role("group", name="An agent asks for a restart")
    for text in (reason, "Test the plugin.", "A conversation", "Expires in 14:"):
        expect(card).to_contain_text(text)
    shot(page, "approval")
    assert badge(browser) == "?"
    assert len(background(browser).evaluate("chrome.notifications.getAll()")) == 1
    popup = own_page(browser, "popup/index.html")
    expect(popup.get_by_text(reason)).to_be_visible()
    shot(popup, "popup", clip={"x": 0, "y": 0, "width": 400, "height": 620})
    popup.close()

    card.get_by_role("button", name="Approve").evaluate("(button) => button.click()")
    restart_button(page).evaluate("(button) => button.click()")
    assert world.ok("status")["pending"] and not world.ok("history")["entries"]
    card.get_by_role("button", name="Approve").click()
    expect(page.get_by_text("Testing it now.")).to_be_visible()
    until(lambda: badge(browser) == "")


def test_the_button_is_on_dsh_pages_only_and_says_how_to_install_a_missing_host(
    world, browser, shot
):
    (world.work / "index.html").write_text('<div data-slot="sidebar.footer.action"></div>')
    server = ThreadingHTTPServer(
        ("127.0.0.1", 0), lambda *a: SimpleHTTPRequestHandler(*a, directory=world.work)
    )
    threading.Thread(target=server.serve_forever, daemon=True).start()
    world.start([*world.command, "--trusted-host", "dsh.test"])
    stranger = browser.open(f"http://127.0.0.1:{server.server_port}/")
    ungranted = browser.open(world.login_url.replace("127.0.0.1", "dsh.test"))
    page = open_session(browser, world.login_url)
    expect(composer(ungranted)).to_be_visible()
    assert restart_button(stranger).count() == restart_button(ungranted).count() == 0
    server.shutdown()
    server.server_close()
    ungranted.bring_to_front()
    popup = Popup(browser, ungranted)
    popup.shows("Use on dsh.test")
    popup.close()

    # What the browser's own prompt does when the user accepts it.
    manager = browser.context.new_page()
    manager.goto("chrome://extensions")
    manager.evaluate(
        "(id) => chrome.developerPrivate.addHostPermission(id, 'http://dsh.test/*')",
        browser.extension_id,
    )
    ungranted.bring_to_front()
    Popup(browser, ungranted).press("Use on dsh.test")
    expect(restart_button(ungranted)).to_be_visible()
    ungranted.close()

    next((world.root / "chromium/NativeMessagingHosts").iterdir()).unlink()
    world.kill(*world.running("dsh-rebound-host"))
    until(lambda: badge(browser) == "!")
    restart_button(page).click()
    expect(page.get_by_role("alert", name="host is not installed")).to_contain_text(
        "dsh-rebound install"
    )
    shot(page, "no-host")


def test_five_tabs_in_two_browsers_cause_one_restart_and_one_resume(world, browser):
    if not browsers.find(browsers.FIREFOXES):
        pytest.skip("needs firefox")
    from tests.support.firefox import Firefox

    world.configure(restart={"silence_seconds": 600})  # five tabs can take over a minute to open
    world.begin(bridge=True)
    unseen = world.mid_answer(prompt="SLOW, in no tab")
    session = world.mid_answer()
    pages = [open_session(browser, world.login_url, session) for _ in range(3)]
    with browsers.firefox(world) as client:
        fox = Firefox(client)
        client.set_pref("ui.prefersReducedMotion", 1)
        fox.open_session(world.login_url)
        fox.new_tab()
        fox.open_session(world.login_url)
        for page in pages:
            restart_button(page).click()
        pages[0].get_by_role("button", name="When they finish").click()
        fox.press("Restart now")
        fox.shows(RESUMED)
    for page in pages:
        expect(page.get_by_text(RESUMED)).to_have_count(1)
        expect(page.get_by_role("button", name="Restart now")).to_be_hidden()
    assert world.finished(session, 2) == ["SLOW", "<notice>"]
    assert world.finished(unseen, 2) == ["SLOW, in no tab", "<notice>"]
    assert len(world.ok("history")["entries"]) == 1
