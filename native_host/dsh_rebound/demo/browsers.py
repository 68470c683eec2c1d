"""Real browsers on scratch profiles, with the extension loaded and no way out of loopback."""

import json
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from playwright.sync_api import BrowserContext, CDPSession, Page, sync_playwright

from dsh_rebound.demo import user
from dsh_rebound.demo.sandbox import Sandbox, free_port

CHROMIUMS = ("chromium", "chromium-browser", "google-chrome", "microsoft-edge", "brave-browser")
FIREFOXES = ("firefox-esr", "firefox")
_SCREEN = ("DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY")
_OFFLINE = "MAP dsh.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.?, EXCLUDE localhost"
_FIREFOX_PREFERENCES = {
    "network.proxy.type": 1,
    **{f"network.proxy.{scheme}": "127.0.0.1" for scheme in ("http", "ssl")},
    **{f"network.proxy.{scheme}_port": 9 for scheme in ("http", "ssl")},
    "network.proxy.failover_direct": False,
    "network.proxy.allow_bypass": False,
    "network.dns.disabled": True,
    "network.connectivity-service.enabled": False,
}


def find(names: tuple[str, ...]) -> str | None:
    return next(filter(None, map(shutil.which, names)), None)


def _environment(box: Sandbox) -> dict[str, str]:
    screen = {name: os.environ[name] for name in _SCREEN if name in os.environ}
    if "WAYLAND_DISPLAY" in screen:  # named relative to the real user's runtime folder
        runtime = os.environ.get("XDG_RUNTIME_DIR", "")
        screen["WAYLAND_DISPLAY"] = str(Path(runtime, screen["WAYLAND_DISPLAY"]))
    return box.env | screen


def _install(box: Sandbox, profile: Path) -> str:
    return str(
        user.must(box, "install", "--browser-dir", str(profile), "--no-bridge")["extension_dir"]
    )


@dataclass
class Chromium:
    context: BrowserContext
    control: CDPSession
    extension_id: str

    def open(self, url: str) -> Page:
        page = self.context.new_page()
        page.goto(url)
        return page


@contextmanager
def chromium(box: Sandbox, *, headless: bool = True, **options: Any) -> Iterator[Chromium]:
    profile = box.root / "chromium"
    extension = _install(box, profile)
    with sync_playwright() as playwright:
        context = playwright.chromium.launch_persistent_context(
            profile,
            executable_path=find(CHROMIUMS),
            headless=headless,
            env={**_environment(box)},
            ignore_default_args=["--disable-extensions"],
            args=["--enable-unsafe-extension-debugging", f"--host-resolver-rules={_OFFLINE}"],
            **options,
        )
        try:
            assert context.browser
            control = context.browser.new_browser_cdp_session()
            # Branded Chrome ignores --load-extension.
            loaded = control.send("Extensions.loadUnpacked", {"path": extension})
            yield Chromium(context, control, loaded["id"])
        finally:
            context.close()


@contextmanager
def firefox(box: Sandbox, *, headless: bool = True) -> Iterator[Any]:
    """Gives a Marionette client."""
    from marionette_driver.addons import Addons
    from marionette_driver.marionette import Marionette

    profile, port = box.root / "firefox", free_port()
    profile.mkdir()
    preferences = _FIREFOX_PREFERENCES | {"marionette.port": port}
    lines = [f"user_pref({json.dumps(k)}, {json.dumps(v)});" for k, v in preferences.items()]
    (profile / "prefs.js").write_text("\n".join(lines))
    extension = _install(box, profile)
    flags = [
        "--marionette",
        "--remote-allow-system-access",
        "--no-remote",
        "--profile",
        str(profile),
    ]
    process = box.spawn(
        [str(find(FIREFOXES)), *flags, *(["--headless"] if headless else [])],
        env=_environment(box),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    client = Marionette(port=port)
    try:
        client.raise_for_port(timeout=90)
        client.start_session()
        Addons(client).install(extension, temp=True)
        yield client
    finally:
        client.delete_session(send_request=False)
        process.kill()
        process.wait()
