"""The sandbox, with the words that tests are written in."""

import json
import subprocess
import sys
import threading
import time
from contextlib import suppress

import psutil
import tomlkit

from dsh_rebound import client
from dsh_rebound.base import files
from dsh_rebound.base.errors import ReboundError
from dsh_rebound.client.endpoint import Endpoint, Gone
from dsh_rebound.demo import user
from dsh_rebound.demo.model import Wait
from dsh_rebound.demo.sandbox import Sandbox, until
from dsh_rebound.dsh.api import events
from dsh_rebound.dsh.api.v0_2 import log_entries
from dsh_rebound.dsh.process.listeners import launch_of
from dsh_rebound.protocol import requests

HALF = "The first half"
RESUMED = "The resumed answer."
CARRY_ON = "DSH was restarted"
FOLDERS = {
    "linux": (".local/state", ".config"),
    "darwin": ("Library/Application Support",) * 2,
    "win32": ("", ""),
}


class World(Sandbox):
    """The model answers by the first rule whose words are in what is new to it."""

    def __init__(self, **options):
        super().__init__(self._answer, **options)
        self.release = threading.Event()
        self.rules = {CARRY_ON: [RESUMED], "SLOW": [HALF, Wait(self.release), " and the rest."]}
        self.bridge = False
        state, config = FOLDERS.get(sys.platform, FOLDERS["linux"])
        self.state = self.user / state / "dsh-rebound"
        self.data = self.user / ".local/share/dsh-rebound"
        self.settings_file = self.user / config / "dsh-rebound/settings.toml"

    @property
    def quick_boot(self):
        """The variables that a restart lays over DSH's environment."""
        preload = (self.state / "quick-boot/preload-2/index.cjs").as_posix()
        options = self.dsh_env["NODE_OPTIONS"]
        return {
            "NODE_OPTIONS": f'--require "{preload}" {options}',
            "DSH_REBOUND_USER_NODE_OPTIONS": json.dumps(options),
        }

    def _answer(self, request):
        steps = next((steps for words, steps in self.rules.items() if words in request.news), None)
        return steps(request) if callable(steps) else steps or ["Done."]

    def on(self, words, steps):
        """Steps, or a function that gives them, ahead of the other rules."""
        self.rules = {words: steps} | {k: v for k, v in self.rules.items() if k != words}

    def cli(self, *arguments):
        return user.ask(self, *arguments)

    def ok(self, *arguments):
        return user.must(self, *arguments)

    def text(self, *arguments):
        return user.run(self, *arguments)

    def refused(self, code, *arguments):
        answer = self.cli(*arguments)
        assert not answer["ok"] and answer["error"]["code"] == code, answer
        return answer["error"]["message"]

    def meanwhile(self, *arguments):
        """Start a command. Calling the result waits for its JSON."""
        command = [*user.COMMAND, *arguments, "--json"]
        child = self.spawn(command, env=self.env, stdout=subprocess.PIPE, stderr=None)
        return lambda: json.loads(child.communicate(timeout=200)[0])

    def install_bridge(self):
        browser = self.root / "chromium"
        self.ok("install", "--dsh-home", str(self.home), "--browser-dir", str(browser))
        self.bridge = True

    def begin(self, *, bridge, command=(), **options):
        if bridge:
            self.install_bridge()
        child = self.start(command, **options)
        self.watched()
        return child

    def watched(self, url=None):
        """Give the keeper a login, and wait until it follows DSH."""
        url = url or (self.url if self.bridge else self.login_url)
        return self.status_when(lambda s: s["login"] and s["bridge"] == self.bridge, url)

    @property
    def folder(self):
        """Where the keeper stores the only instance."""
        [folder] = self.state.glob("instances/*")
        return folder

    def connect(self):
        found = files.load(self.state / "keeper.json", Endpoint, 1)
        if not found:
            raise Gone
        return client.reach(found)

    def ask(self, request):
        """Ask the running keeper directly, which is much quicker than the CLI."""
        with self.connect() as keeper:
            return keeper.ask(request)

    def status_when(self, test, url=None, seconds=60):
        last, url = {}, url or self.url

        def probe():
            try:
                last.update(self.ask(requests.Status(url=url))["instances"][0], ok=True)
            except (Gone, ReboundError):
                last.update(self.cli("status", "--url", url))
            return last if last["ok"] and test(last) else time.sleep(0.05)

        try:
            return until(probe, seconds)
        except TimeoutError:
            raise AssertionError(f"The status stayed {json.dumps(last, indent=1)}") from None

    def configure(self, **sections):
        self.settings_file.parent.mkdir(parents=True, exist_ok=True)
        self.settings_file.write_text(tomlkit.dumps(sections))

    def patch(self, text, profile="web"):
        (self.home / "profiles" / profile / "cordis.patch.yml").write_text(text)

    def plugin(self, name, source):
        """Write a plugin, and give the row that loads it."""
        path = self.root / "plugins" / f"{name}.mjs"
        path.parent.mkdir(exist_ok=True)
        path.write_text(source)
        return f"- insert: [{{id: {name}, name: {json.dumps(str(path))}}}]\n"

    def with_plugin(self, name, source):
        """DSH's command with a plugin added."""
        overlay = self.root / f"{name}.yml"
        overlay.write_text(self.plugin(name, source))
        return [*self.command[:2], "--patch", str(overlay), *self.command[2:]]

    def mid_answer(self, *queued, prompt="SLOW"):
        """A session whose answer is half written."""
        before = len(self.model.requests)
        session = self.new_session(prompt)
        until(lambda: len(self.model.requests) > before, what="the model to be asked")
        for text in queued:
            self.prompt(session, text)
        return session

    def log(self, session, kind):
        return [
            event
            for event in map(log_entries.parse, self.events(session))
            if isinstance(event, kind)
        ]

    def heard(self, session):
        """What people and we have said to the model, in order, with our notices shortened."""
        messages = [event.message for event in self.log(session, events.Heard)]
        return [
            "<notice>"
            if message.key.startswith(events.OUR_PREFIX)
            else message.raw["content"][0]["text"]
            for message in messages
            if message.source in ("user", "rebound")
        ]

    def notices(self, session):
        messages = [event.message for event in self.log(session, events.Heard)]
        return [m.raw for m in messages if m.key.startswith(events.OUR_PREFIX)]

    def queue(self, session):
        inbox = log_entries.inbox_of(self.projections(session)["values"])
        return [message.raw["content"][0]["text"] for lane in inbox.values() for message in lane]

    def endings(self, session):
        return [event.ending for event in self.log(session, events.TurnEnd)]

    def finished(self, session, turns=1):
        """Wait until a session has ended that many turns, the last one well, and has no queue."""

        def done():
            log = self.log(session, events.TurnStart | events.TurnEnd)
            over = log and getattr(log[-1], "ending", "") == "completed"
            return (over and log[-1].turn >= turns and not self.queue(session)) or time.sleep(0.1)

        until(done, 60, f"{session} to finish")
        return self.heard(session)

    def dshs(self):
        return [
            p for p in self.processes() if (launch := launch_of(p)) and launch.home == self.home
        ]

    def running(self, module):
        """The scratch user's processes whose command line holds these words."""
        found = []
        for process in self.processes():
            with suppress(psutil.Error):
                found += (
                    [process] if any(word.endswith(module) for word in process.cmdline()) else []
                )
        return found

    def keeper(self):
        return psutil.Process(json.loads((self.state / "keeper.json").read_text())["pid"])

    def kill(self, *processes):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.wait_gone(*processes)

    def wait_gone(self, *processes):
        def gone(process):
            try:
                return process.status() == psutil.STATUS_ZOMBIE and process.num_threads() == 1
            except psutil.NoSuchProcess:
                return True

        until(lambda: all(map(gone, processes)), what="processes to end")

    def stored(self):
        """All that we have written to the scratch user's disk."""
        ours = [
            file for file in self.user.rglob("*") if file.is_file() and "dsh-rebound" in file.parts
        ]
        return "\n".join(file.read_text(errors="replace") for file in ours)

    def post_mortem(self):
        logs = [self.output, self.state / "keeper.log", *self.state.glob("instances/*/*.*")]
        return "\n".join(
            f"== {f}\n{f.read_text(errors='replace')[-4000:]}" for f in logs if f.is_file()
        )
