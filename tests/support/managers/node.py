"""pm2 and forever."""

import json
import re

from tests.support.managers.base import Manager


class _Node(Manager):
    def __init__(self, world, cleanup):
        super().__init__(world, cleanup)
        self.log = self.folder / "dsh.log"
        # The managers run on the system's Node, which has no use for the wheel's preload.
        self.preload = world.dsh_env.pop("NODE_OPTIONS")
        self.program = ["env", f"NODE_OPTIONS={self.preload}", *self.command]

    def output(self):
        return self.log.read_text() if self.log.exists() else ""


class Pm2(_Node):
    name = "pm2"
    programs = ("pm2", "node")

    def __init__(self, world, cleanup):
        super().__init__(world, cleanup)
        for env in (world.env, world.dsh_env):  # either would look online for an update
            env |= {"PM2_DISABLE_VERSION_CHECK": "1", "PM2_DISCRETE_MODE": "1"}
        (world.user / ".pm2").mkdir()
        (world.user / ".pm2/touch").touch()

    def launch(self, **app):
        script, *arguments = self.command
        usual = {"script": script, "args": arguments, "interpreter": "none"}
        usual["env"] = {"NODE_OPTIONS": self.preload}
        file = self.folder / "apps.json"
        app = {"name": "dsh", "cwd": str(self.world.work), "out_file": str(self.log)} | (
            app or usual
        )
        file.write_text(json.dumps({"apps": [app]}))
        self.run("pm2", "start", file, env=self.world.dsh_env)

    def pid(self):
        files = list(self.world.user.glob(".pm2/pids/dsh-*.pid"))
        return int(files[0].read_text()) if files else 0

    def restarts(self):
        return json.loads(self.run("pm2", "jlist"))[0]["pm2_env"]["restart_time"]

    def restart(self):
        self.run("pm2", "restart", "dsh")


class Forever(_Node):
    name = "forever"
    programs = ("forever", "node")

    def launch(self):
        script = self.script(self.folder / "run", self.program)
        options = ["--uid", "dsh", "--workingDir", self.world.work, "-a", "-l", self.log]
        self.run("forever", "start", *options, "-c", "sh", script, env=self.world.dsh_env)

    def pid(self):
        found = re.search(r" dsh .* \d+ +(\d+) ", self.run("forever", "--no-colors", "list"))
        return int(found[1]) if found else 0

    def restart(self):
        self.run("forever", "restart", "dsh")
