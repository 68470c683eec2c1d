"""Working the extension as a person would, in Chromium."""

import json
from contextlib import suppress

from playwright.sync_api import Error, expect

from dsh_rebound.demo.sandbox import until

expect.set_options(timeout=45_000)
STILL = {"reduced_motion": "reduce"}
"""With no GPU, the spinner of a running turn takes a third of a core in each tab."""


def restart_button(page):
    return page.get_by_role("button", name="Restart DSH")


def composer(page):
    return page.locator("[data-composer-input]")


def open_session(browser, url, session=None):
    """DSH with a conversation open and the button ready. `window.mark` vanishes on a reload."""
    page = browser.open(url)
    if session:
        page.get_by_text("A conversation", exact=True).first.click()
    expect(composer(page)).to_be_visible()
    expect(restart_button(page)).to_be_visible()
    page.evaluate("window.mark = true")
    return page


def reloaded(page):
    return not page.evaluate("window.mark")


def press_shortcut(page):
    """Playwright's own key presses never reach an extension's commands."""
    key = {"modifiers": 9, "key": "D", "code": "KeyD"}
    codes = {"windowsVirtualKeyCode": 68, "nativeVirtualKeyCode": 40}
    session = page.context.new_cdp_session(page)
    for kind in ("rawKeyDown", "keyUp"):
        session.send("Input.dispatchKeyEvent", {"type": kind, **key, **codes})


def own_page(browser, path):
    page = browser.context.new_page()
    page.goto(f"chrome-extension://{browser.extension_id}/{path}")
    return page


def background(browser):
    return until(
        lambda: browser.context.service_workers or browser.context.pages[0].wait_for_timeout(20)
    )[-1]


def badge(browser):
    return background(browser).evaluate("chrome.action.getBadgeText({})")


class Popup:
    """The toolbar's real popup, which Playwright does not list as a page."""

    def __init__(self, browser, page, open_it=None):
        self._control, self._page, self._replies = browser.control, page, {}
        if open_it:
            open_it()
        else:
            tabs = self._targets({"filter": [{"type": "tab"}]})
            tab = next(target for target in tabs if target["url"] == page.url)
            action = {"id": browser.extension_id, "targetId": tab["targetId"]}
            self._control.send("Extensions.triggerAction", action)
        [target] = until(lambda: [t for t in self._targets({}) if "/popup/" in t["url"]])
        attached = self._control.send("Target.attachToTarget", {"targetId": target["targetId"]})
        self._session = attached["sessionId"]
        self._control.on("Target.receivedMessageFromTarget", self._receive)

    def _targets(self, query):
        return self._control.send("Target.getTargets", query)["targetInfos"]

    def _receive(self, event):
        if event["sessionId"] == self._session:
            reply = json.loads(event["message"])
            self._replies[reply.get("id")] = reply

    def send(self, method, **params):
        number = len(self._replies) + 1
        message = json.dumps({"id": number, "method": method, "params": params})
        self._control.send(
            "Target.sendMessageToTarget", {"sessionId": self._session, "message": message}
        )
        while number not in self._replies:
            self._page.wait_for_timeout(1)
        return self._replies[number].get("result", {})

    def evaluate(self, expression):
        return (
            self.send("Runtime.evaluate", expression=expression, returnByValue=True)
            .get("result", {})
            .get("value")
        )

    def shows(self, text):
        return until(lambda: text in (self.evaluate("document.body.innerText") or ""), what=text)

    def place_of(self, label):
        buttons = "[...document.querySelectorAll('button:enabled:not([hidden])')]"
        find = f"{buttons}.find((b) => b.textContent === {json.dumps(label)})"
        box = until(lambda: self.evaluate(f"{find}?.getBoundingClientRect().toJSON()"), what=label)
        return {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}

    def click(self, place):
        for kind in ("mousePressed", "mouseReleased"):
            self.send("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **place)

    def press(self, label):
        self.click(self.place_of(label))

    def close(self):
        self.evaluate("void setTimeout(close, 20)")
        until(lambda: not [t for t in self._targets({}) if "/popup/" in t["url"]])


class ChromiumTab:
    """One tab, worked by CSS selectors. `FirefoxTab` has the same methods."""

    def __init__(self, browser, url):
        self.page = browser.open(url)

    def evaluate(self, expression):
        """None while the page is being replaced."""
        with suppress(Error):
            return self.page.evaluate(expression)

    def click(self, selector):
        self.page.bring_to_front()
        self.page.locator(selector).first.click()

    def type(self, selector, text):
        self.click(selector)
        self.page.keyboard.type(text)

    def enter(self):
        self.page.keyboard.press("Enter")

    def attach(self, *files):
        self.page.locator("[data-composer-card] input[type=file]").set_input_files(files)

    def wheel(self, pixels):
        self.page.bring_to_front()
        self.page.mouse.move(700, 300)
        self.page.mouse.wheel(0, pixels)

    def refresh(self):
        with suppress(Error):  # the error page
            self.page.reload()

    def screenshot(self, path):
        self.page.screenshot(path=path)
