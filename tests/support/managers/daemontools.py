"""runit and s6, each with its own logger."""

import re

from tests.support.managers.base import Manager


class _Logged(Manager):
    def output(self):
        current = self.folder / "logged/current"
        return current.read_text() if current.exists() else ""

    def define(self, *logger, command=(), wrapped=False):
        self.service = self.folder / "services/dsh"
        (self.folder / "logged").mkdir()
        self.script(self.service / "run", command, wrapped=wrapped)
        self.script(self.service / "log/run", [*logger, self.folder / "logged"])


class Runit(_Logged):
    name = "runit"
    programs = ("runsv", "sv", "svlogd")

    def launch(self, **options):
        self.define("svlogd", **options)
        self.world.spawn(["runsv", str(self.service)])

    def pid(self):
        found = re.match(r"run: .*?\(pid (\d+)\)", self.run("sv", "status", self.service))
        return int(found[1]) if found else 0

    def restart(self):
        self.run("sv", "restart", self.service)


class S6(_Logged):
    name = "s6"
    programs = ("s6-svscan", "s6-svc", "s6-log")

    def launch(self, **options):
        self.define("s6-log", **options)
        self.world.spawn(["s6-svscan", str(self.service.parent)])

    def pid(self):
        return max(0, int(self.run("s6-svstat", "-o", "pid", self.service)))

    def restart(self):
        self.run("s6-svc", "-r", self.service)
