"""What is on the page outlasts a restart, as the user sees it and the model hears it."""

import json
import time
from contextlib import ExitStack

import pytest

from dsh_rebound.base import paths
from dsh_rebound.demo import browsers
from dsh_rebound.demo.model import Call
from dsh_rebound.demo.sandbox import until
from tests.support.browser import STILL, ChromiumTab
from tests.support.firefox import FirefoxTab
from tests.support.world import CARRY_ON, HALF, RESUMED

CHROMIUM = pytest.mark.needs("|".join(browsers.CHROMIUMS))
FIREFOX = pytest.mark.needs("|".join(browsers.FIREFOXES))

COMPOSER = "[data-composer-input]"
CARD = "[data-question-key]"
ANSWER = f"{CARD} textarea"
EDITOR = "[data-queue-dock] textarea"
IMAGE = paths.shipped("extension") / "icons/128.png"

ATTACHED = """[...document.querySelectorAll('[data-composer-card] [aria-label^="Remove "]')]
    .map((button) => button.ariaLabel.split(' ').at(-1))"""
CAN_SEND = """!document.querySelector('[aria-label="Send message"]').disabled"""
TOP_PARAGRAPH = """[...document.querySelectorAll('[data-chat-flow] p')]
    .find((p) => p.getBoundingClientRect().top > 100)?.textContent"""
NOTES = "Object.keys(sessionStorage).filter((key) => key.startsWith('dsh-rebound'))"
COUNT_FILES = """void (indexedDB.open('dsh-rebound').onsuccess = ({target: {result}}) => {
    result.transaction('attachments').objectStore('attachments').count().onsuccess = (event) => {
        window.storedFiles = event.target.result
        result.close()
    }})"""


def browser_and_bridge(*cases):
    marks = {"chromium": CHROMIUM, "firefox": FIREFOX}
    return pytest.mark.parametrize(
        ("kind", "bridge"), [pytest.param(*case, marks=marks[case[0]]) for case in cases]
    )


@pytest.fixture
def open_tab(world, kind, bridge):
    """Opens a tab on a conversation, or on a new one."""
    world.configure(restart={"silence_seconds": 600})
    world.begin(bridge=bridge)
    with ExitStack() as stack:
        if kind == "chromium":
            made, browser = ChromiumTab, stack.enter_context(browsers.chromium(world, **STILL))
        else:
            made, browser = FirefoxTab, stack.enter_context(browsers.firefox(world))
            browser.set_pref("ui.prefersReducedMotion", 1)

        def open_tab(session=None):
            tab = made(browser, world.login_url)
            sees(tab, "!!document.querySelector('[data-conversation-session]')", True)
            sees(tab, "!!document.getElementById('dsh-rebound-button')", True)
            if session:
                show(tab, session)
            else:
                tab.click('button[aria-label="New session"]')
                sees(tab, "!document.querySelector('[data-chat-flow]')", True)
            return tab

        yield open_tab


def sees(tab, expression, expected):
    last = [None]

    def probe():
        last[0] = tab.evaluate(expression)
        return last[0] == expected or time.sleep(0.1)

    try:
        until(probe, 60)
    except TimeoutError:
        screen = tab.evaluate("document.body.innerText.slice(-1500)")
        raise AssertionError(f"{expression} stayed {last[0]!r}. The page:\n{screen}") from None


def element(selector):
    return f"document.querySelector({json.dumps(selector)})"


def reads(tab, text, selector="body"):
    sees(tab, f"{element(selector)}?.innerText.includes({json.dumps(text)})", True)


def has_draft(tab, *paragraphs):
    lines = f"{element(COMPOSER)}?.innerText.split('\\n').filter(Boolean)"
    sees(tab, lines, list(paragraphs))


def has_value(tab, selector, text):
    sees(tab, f"{element(selector)}?.value", text)


def shown(tab):
    return tab.evaluate(f"{element('[data-conversation-session]')}?.dataset.conversationSession")


def show(tab, session):
    tab.click(f'[data-row-key="session:{session}"]')
    until(lambda: shown(tab) == session)


def restart(world, *tabs, reload):
    """A restart that leaves these tabs in place, or reloads them."""
    world.ok("config", "restart.always_reload", str(reload).lower())
    for tab in tabs:
        tab.evaluate("window.old = true")
    world.ok("restart", "--now")
    for tab in tabs:
        sees(tab, "!window.old", reload)


def send(world, tab):
    """Send the draft, and give the message as the model gets it."""
    before = len(world.model.requests)
    sees(tab, CAN_SEND, True)
    tab.click('[aria-label="Send message"]')
    until(lambda: len(world.model.requests) > before, 60, "the model to be asked")
    return json.dumps(world.model.requests[before].body["messages"])


def stores_nothing(tab):
    sees(tab, NOTES, [])
    sees(tab, f"({COUNT_FILES}, window.storedFiles)", 0)


def files(world, *names):
    for name in names:
        (world.root / name).write_text(f"The text of {name}")
    return [world.root / name for name in names]


def ask(*questions):
    return [Call("ask_user_question", {"questions": list(questions)})]


@browser_and_bridge(("chromium", True), ("firefox", False))
def test_each_tab_keeps_its_conversation_scroll_draft_and_attachments(world, open_tab, kind, shot):
    world.on("LONG", ["\n\n".join(f"Paragraph {number}." for number in range(120))])
    long, other, unseen = (world.new_session(text) for text in ("LONG", "other", "unseen"))
    first = open_tab(unseen)
    first.type(COMPOSER, "not on show")
    show(first, long)
    first.type(COMPOSER, "first draft")
    first.attach(IMAGE, *files(world, "kept.txt", "removed.txt"))
    first.click('[aria-label="Remove file removed.txt"]')
    reads(first, "Paragraph 119.")
    at_end = first.evaluate(TOP_PARAGRAPH)
    first.wheel(-1500)
    sees(first, f"{TOP_PARAGRAPH} === {json.dumps(at_end)}", False)
    second = open_tab(other)
    second.type(COMPOSER, "second draft")
    second.attach(*files(world, "second.txt"))
    sees(second, CAN_SEND, True)
    place = first.evaluate(TOP_PARAGRAPH)
    (world.root / "kept.txt").write_text("It has changed since it was attached.")

    restart(world, first, second, reload=False)
    world.prompt(other, "the page is back")
    reads(second, "the page is back")
    world.finished(other, 2)
    heard = send(world, second)
    assert "second draft" in heard and "second.txt" in heard
    until(lambda: len(world.endings(other)) == 3, 60, "the turn to end")

    restart(world, first, second, reload=True)
    has_draft(first, "first draft")
    sees(first, ATTACHED, ["128.png", "kept.txt"])
    sees(first, TOP_PARAGRAPH, place)
    shot(first, f"{kind}-reloaded")
    reads(second, "the page is back")
    has_draft(second)
    assert (shown(first), shown(second), second.evaluate(ATTACHED)) == (long, other, [])
    stores_nothing(first)

    heard = send(world, first)
    assert "first draft" in heard and "kept.txt" in heard and "128.png" in heard
    assert "removed.txt" not in heard
    show(first, unseen)
    has_draft(first, "not on show")


@browser_and_bridge(("chromium", False), ("firefox", True))
def test_a_new_conversations_draft_comes_back_from_the_console_and_after_a_crash(
    world, open_tab, kind, shot
):
    session = world.new_session("hello")
    world.finished(session)
    tab = open_tab()
    tab.type(COMPOSER, "a new start")
    tab.attach(IMAGE, *files(world, "kept.txt", "removed.txt"))
    sees(tab, CAN_SEND, True)
    other = open_tab(session)

    world.ok("stop")
    sees(tab, f"{NOTES}.length", 1)
    tab.click('[aria-label="Remove file removed.txt"]')
    sees(tab, f"({COUNT_FILES}, window.storedFiles)", 2)
    tab.refresh()
    reads(tab, "Recovery console")
    world.ok("start")
    has_draft(tab, "a new start")
    sees(tab, ATTACHED, ["128.png", "kept.txt"])
    sees(tab, CAN_SEND, True)
    shot(tab, f"{kind}-from-console")
    assert shown(other) == session != shown(tab)

    world.kill(*world.dshs())
    sees(tab, f"{NOTES}.length", 1)
    world.start()
    stores_nothing(tab)
    heard = send(world, tab)
    assert "a new start" in heard and "kept.txt" in heard and "128.png" in heard
    assert "removed.txt" not in heard and "hello" not in heard


@browser_and_bridge(("chromium", False), ("firefox", True))
def test_a_typed_reply_is_kept_however_the_agent_goes_on_and_is_never_submitted(
    world, open_tab, kind, shot
):
    question = {"id": "a", "question": "Which colour?"}
    world.on("ASK", ask(question))
    world.on(CARRY_ON, ask(question))
    session = world.new_session("hello")
    world.finished(session)
    tab = open_tab(session)
    tab.type(COMPOSER, "my own draft")
    world.prompt(session, "ASK")
    tab.type(ANSWER, "dark teal")

    old = tab.evaluate(f"{element(CARD)}.dataset.questionKey")
    restart(world, tab, reload=False)
    has_value(tab, f'{CARD}:not([data-question-key="{old}"]) textarea', "dark teal")

    world.on(CARRY_ON, ask({"id": "b", "question": "What shade?", "options": [{"label": "Red"}]}))
    restart(world, tab, reload=True)
    reads(tab, "What shade?", CARD)
    has_value(tab, ANSWER, "dark teal")
    shot(tab, f"{kind}-asked-again")

    world.on(CARRY_ON, [RESUMED])
    restart(world, tab, reload=True)
    reads(tab, RESUMED)
    has_draft(tab, "my own draft", "dark teal")
    shot(tab, f"{kind}-not-asked-again")
    assert not any("dark teal" in request.text for request in world.model.requests)

    world.prompt(session, "ASK")
    has_value(tab, ANSWER, "dark teal")
    tab.click(ANSWER)
    tab.enter()
    until(lambda: "dark teal" in world.model.requests[-1].news, 60, "the answer")
    world.finished(session)
    restart(world, tab, reload=True)
    reads(tab, RESUMED)
    has_draft(tab, "my own draft")
    sees(tab, NOTES, [])


@browser_and_bridge(("chromium", True), ("firefox", False))
def test_an_edit_of_a_queued_message_is_reopened_or_else_left_in_the_message_box(
    world, open_tab, shot
):
    world.on(CARRY_ON, world.rules["SLOW"])
    session = world.mid_answer("one", "two")
    tab = open_tab(session)
    reads(tab, HALF)
    tab.click("[data-queue-dock] [aria-expanded]")
    tab.click('li:last-child [aria-label="Edit queued message"]')
    tab.type(EDITOR, " and a half")

    restart(world, tab, reload=True)
    has_value(tab, EDITOR, "two and a half")
    has_draft(tab)
    shot(tab, "queue-edit")

    world.on(CARRY_ON, [RESUMED])
    restart(world, tab, reload=False)
    has_draft(tab, "two and a half")
    assert world.finished(session, 5)[-2:] == ["one", "two"]
