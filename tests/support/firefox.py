"""Working the extension as a person would, in Firefox."""

from contextlib import suppress

from marionette_driver import By
from marionette_driver.errors import MarionetteException
from marionette_driver.keys import Keys

from dsh_rebound.demo.sandbox import until

FIND = """
const ours = [...document.querySelectorAll('[id^=dsh-rebound]')]
const roots = [document, ...ours.map((e) => e.shadowRoot)]
return roots.flatMap((root) => [...root.querySelectorAll(arguments[1])]).find(
  (e) => !e.disabled && (e.getAttribute('aria-label') ?? e.textContent) === arguments[0])
"""
IN_POPUP = """
const [label, done] = arguments
const popup = document.querySelector('.webextension-popup-browser')
const actor = popup?.browsingContext?.currentWindowGlobal?.getActor('MarionetteCommands')
if (!actor) return done(null)
actor.executeScript(
  `return [...document.querySelectorAll('button')].find((b) => b.textContent === arguments[0])
     ?.getBoundingClientRect().toJSON()`, [label], {}).then(done, () => done(null))
"""
CLICK_IN_POPUP = """
const [x, y] = arguments
const popup = document.querySelector('.webextension-popup-browser')
popup.messageManager.loadFrameScript('data:,' + encodeURIComponent(`
  for (const type of ['mousedown', 'mouseup'])
    content.synthesizeMouseEvent(type, ${x}, ${y}, {}, {})`), false)
"""


class Firefox:
    def __init__(self, client):
        self.client = client
        client.set_window_rect(width=1280, height=800)

    def _retry(self, attempt, what):
        """Pages come and go under us."""

        def probe():
            with suppress(MarionetteException):
                return attempt()

        return until(probe, 60, what)

    def find(self, label, selector="button"):
        return self.client.execute_script(FIND, [label, selector])

    def press(self, label, selector="button"):
        def attempt():
            element = self.find(label, selector)
            return element and (element.click() or True)

        self._retry(attempt, label)

    def shows(self, text, times=1):
        script = "return document.body.innerText"
        self._retry(lambda: (self.client.execute_script(script) or "").count(text) >= times, text)

    def new_tab(self):
        self.client.switch_to_window(self.client.open(type="tab", focus=True)["handle"])

    def open_session(self, url):
        self.client.navigate(url)
        self.press("A conversation", "span")
        self._retry(lambda: self.find("Restart DSH"), "the button")

    def press_shortcut(self):
        with self.client.using_context("chrome"):
            keys = (
                self.client.actions.sequence("key", "keyboard")
                .key_down(Keys.ALT)
                .key_down(Keys.SHIFT)
            )
            keys.key_down("D").key_up("D").key_up(Keys.SHIFT).key_up(Keys.ALT).perform()

    def open_popup(self):
        with self.client.using_context("chrome"):
            self.client.find_element(By.ID, "extension_dsh-rebound_dev-BAP").click()

    def press_in_popup(self, label):
        with self.client.using_context("chrome"):
            box = self._retry(lambda: self.client.execute_async_script(IN_POPUP, [label]), label)
            middle = [box["x"] + box["width"] / 2, box["y"] + box["height"] / 2]
            self.client.execute_script(CLICK_IN_POPUP, middle)

    def close_popup(self):
        with self.client.using_context("chrome"):
            self.client.execute_script(
                "document.querySelector('.webextension-popup-browser')"
                "?.closest('panel').hidePopup()"
            )


class FirefoxTab(Firefox):
    """One tab, worked by CSS selectors. `ChromiumTab` has the same methods."""

    def __init__(self, client, url):
        super().__init__(client)
        self.new_tab()
        self._handle = client.current_window_handle
        client.navigate(url)

    def _front(self):
        if self.client.current_window_handle != self._handle:
            self.client.switch_to_window(self._handle)
        return self.client

    def _element(self, selector):
        return self._front().find_element(By.CSS_SELECTOR, selector)

    def evaluate(self, expression):
        """None while the page is being replaced."""
        with suppress(MarionetteException):
            return self._front().execute_script(f"return {expression}", sandbox=None)

    def click(self, selector):
        self._retry(lambda: self._element(selector).click() or True, selector)

    def _keys(self, text):
        self._front().actions.sequence("key", "keyboard").send_keys(text).perform()

    def type(self, selector, text):
        self.click(selector)
        self._keys(text)

    def enter(self):
        self._keys(Keys.ENTER)

    def attach(self, *files):
        picker = self._element("[data-composer-card] input[type=file]")
        # Marionette refuses a hidden input.
        self.client.execute_script("arguments[0].hidden = false", [picker])
        picker.send_keys("\n".join(map(str, files)))
        self.client.execute_script("arguments[0].hidden = true", [picker])

    def wheel(self, pixels):
        turn = {"type": "scroll", "x": 700, "y": 300, "deltaX": 0, "deltaY": pixels}
        self._front().actions.perform([{"type": "wheel", "id": "wheel", "actions": [turn]}])

    def refresh(self):
        with suppress(MarionetteException):  # the error page
            self._front().refresh()

    def screenshot(self, path):
        path.write_bytes(self._front().screenshot(format="binary", full=False))
