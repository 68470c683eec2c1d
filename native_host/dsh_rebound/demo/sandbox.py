"""A scratch user with a real DSH, and the means to drive it as its page would."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self, TypeVar

import httpx
import psutil
from deepseek_harness_runtime import bundled_runtime_path

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.demo.model import Request, Script, ScriptedModel, Step
from dsh_rebound.dsh.process.boot_output import announced_token

T = TypeVar("T")

_INHERITED = ("PATH", "LANG", "SYSTEMROOT", "COMSPEC", "PATHEXT", "TEMP", "TMP")


def until(probe: Callable[[], T | None], seconds: float = 30, what: str = "") -> T:
    """Wait for a probe to give something true."""
    deadline = time.monotonic() + seconds
    while not (found := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {seconds} s for {what or probe}")
        time.sleep(0.02)
    return found


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def dsh_executable() -> Path:
    return Path(bundled_runtime_path())


def _brief(_: Request) -> Iterable[Step]:
    return ["Done."]


class Sandbox:
    """Everything lives under `root`, and every process that inherits `env` ends with `close`."""

    def __init__(self, script: Script = _brief, *, prefix: str = "rebound-") -> None:
        self.root = Path(tempfile.mkdtemp(prefix=prefix)).resolve()
        self.user, self.home, self.work = (self.root / n for n in ("user", "dsh", "work"))
        for folder in (self.user, self.home, self.work):
            folder.mkdir()
        self.model = ScriptedModel(script)
        self.port = free_port()
        self.output = self.root / "dsh.out"
        self.env = {name: os.environ[name] for name in _INHERITED if name in os.environ} | {
            "HOME": str(self.user),
            "USERPROFILE": str(self.user),
            "WIN_PD_OVERRIDE_LOCAL_APPDATA": str(self.user),
        }
        preload = Path(__file__).with_name("wheel-preload.cjs").as_posix()
        self.dsh_env = self.env | {
            "DSH_HOME": str(self.home),
            "DSH_TELEMETRY_DISABLED": "1",
            "TMPDIR": str(self.root),
            "DEEPSEEK_API_KEY": "scripted-model-key",
            "DEEPSEEK_BASE_URL": self.model.url,
            "NODE_OPTIONS": f'--require "{preload}"',
        }
        self.http = httpx.Client(trust_env=False, timeout=30, verify=False)
        self.token = ""
        self._children: list[subprocess.Popen[bytes]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}/"

    @property
    def login_url(self) -> str:
        return f"{self.url}?token={self.token}"

    @property
    def command(self) -> list[str]:
        return [str(dsh_executable()), "web", "--no-open", "--port", str(self.port)]

    def skip_welcome(self) -> None:
        """Mark the notice of a first visit as read. Call it before DSH starts."""
        config = {"welcomeNoticeVersion": "2026-09-28.1"}
        row = json.dumps({"id": "ui-settings-general", "config": config})
        with (self.home / "cordis.patch.yml").open("a") as patch:
            patch.write(f"- {row}\n")

    def spawn(self, command: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
        """Run a program with DSH's environment, folder and output file."""
        with self.output.open("ab") as output:
            defaults: dict[str, Any] = {
                "env": self.dsh_env,
                "cwd": self.work,
                "stdin": subprocess.DEVNULL,
                "stdout": output,
                "stderr": output,
                "start_new_session": True,
            }
            child = subprocess.Popen(command, **defaults | options)
        self._children.append(child)
        return child

    def start(self, command: Sequence[str] = (), **options: Any) -> subprocess.Popen[bytes]:
        """Start DSH by hand and log in."""
        self.output.write_bytes(b"")
        child = self.spawn(command or self.command, **options)
        self.log_in(lambda: self.output.read_text(encoding="utf-8", errors="replace"))
        return child

    def log_in(self, output: Callable[[], str]) -> None:
        """Wait for DSH to print its URL, then use it."""
        try:
            self.token = until(lambda: announced_token(output()), 60)
        except TimeoutError:
            raise TimeoutError(f"DSH printed no URL:\n{output()}") from None
        self.http.get(self.login_url)

    def call(self, method: str, **arguments: Any) -> Any:
        envelope = {"type": "client-request", "rpcId": "1", "method": method}
        reply = self.http.post(
            f"{self.url}api/{method}", json=envelope | {"payload": {"args": arguments}}
        )
        result = reply.raise_for_status().json()["result"]
        if not result["ok"]:
            raise ReboundError("dsh_error", f"{method}: {result['error']}")
        return result.get("value")

    def new_session(self, prompt: str = "") -> str:
        made = self.call("workspace/create", request={"path": str(self.work)})
        request = {"workspaceId": made["workspace"]["workspaceId"]}
        session = str(self.call("session/create", request=request)["sessionId"])
        if prompt:
            self.prompt(session, prompt)
        return session

    def prompt(self, session: str, text: str, *more: dict[str, Any], mode: str = "queue") -> None:
        content = [{"type": "text", "text": text}, *more]
        request = {"requestId": uuid.uuid4().hex, "sessionId": session, "mode": mode}
        self.call("session/prompt", request=request | {"content": content})

    def projections(self, session: str) -> Any:
        return self.call("session/projections", request={"sessionId": session})

    def events(self, session: str) -> list[dict[str, Any]]:
        """The whole log of a session, without waking it."""
        request = {
            "address": {"kind": "session", "sessionId": session},
            "throughSeq": self.projections(session)["asOfSeq"],
            "maxMessages": 100_000,
        }
        return [record["event"] for record in self.call("session/page", request=request)["records"]]

    def processes(self) -> list[psutil.Process]:
        """What we started and what that started, however detached, known by the scratch `HOME`."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("HOME") == str(self.user):
                    found.append(process)
        return found

    def close(self) -> None:
        for child in self._children:
            child.kill()
            child.wait()
        while remaining := self.processes():
            for process in remaining:
                with suppress(psutil.Error):
                    process.kill()
            time.sleep(0.01)
        self.http.close()
        self.model.close()
        shutil.rmtree(self.root, ignore_errors=True)
