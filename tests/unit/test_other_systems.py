"""macOS and Windows, up to the point where the system itself would be called."""

import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

from dsh_rebound.base import detached
from dsh_rebound.install import browsers


def test_on_macos_brave_gets_its_own_manifest_and_chromes(scratch_user, monkeypatch):
    monkeypatch.setenv("PATH", "")
    support = scratch_user / "Library/Application Support"
    (support / "Firefox").mkdir(parents=True)
    (support / "BraveSoftware/Brave-Browser").mkdir(parents=True)
    (support / "BraveSoftware/Brave-Browser/Local State").touch()
    folders = [
        Path(r.manifest).parents[1].relative_to(support) for r in browsers.survey("darwin").wanted
    ]
    assert list(map(str, folders)) == ["BraveSoftware/Brave-Browser", "Google/Chrome", "Mozilla"]


def test_on_windows_a_registry_key_points_at_each_manifest(scratch_user, monkeypatch):
    keys = {}
    registry = SimpleNamespace(
        HKEY_CURRENT_USER="HKCU",
        REG_SZ=1,
        SetValue=lambda root, key, _, value: keys.update({f"{root}\\{key}": value}),
        QueryValue=lambda root, key: keys[f"{root}\\{key}"],
        DeleteKey=lambda root, key: keys.pop(f"{root}\\{key}"),
    )
    monkeypatch.setitem(sys.modules, "winreg", registry)
    monkeypatch.setenv("PATH", "")
    for folder in ("Local/Microsoft/Edge", "Roaming/Mozilla/Firefox"):
        (scratch_user / "AppData" / folder).mkdir(parents=True)
    wanted, host = browsers.survey("win32").wanted, Path("host.exe")

    for registration in wanted:
        browsers.register(registration, host)

    edge, firefox = (
        f"HKCU\\Software\\{name}\\NativeMessagingHosts\\dev.dsh_rebound.host"
        for name in ("Microsoft\\Edge", "Mozilla")
    )
    assert "allowed_origins" in json.loads(Path(keys[edge]).read_text())
    assert "allowed_extensions" in json.loads(Path(keys[firefox]).read_text())
    assert [browsers.registered_host(registration) for registration in wanted] == [host, host]
    for registration in wanted:
        browsers.unregister(registration)
    assert not keys


def test_on_windows_a_child_leaves_the_browsers_job_if_it_may_and_gets_a_hidden_console(
    monkeypatch,
):
    flags = {"CREATE_NO_WINDOW": 1, "CREATE_NEW_PROCESS_GROUP": 2, "CREATE_BREAKAWAY_FROM_JOB": 4}
    tried = []

    def start(_, creationflags, **__):
        tried.append(creationflags)
        if creationflags & 4:
            raise PermissionError

    monkeypatch.setattr(detached, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(
        detached, "subprocess", SimpleNamespace(Popen=start, DEVNULL=subprocess.DEVNULL, **flags)
    )
    detached.detach(["dsh"])
    assert tried == [7, 3]
