"""supervisord, with a password on its socket."""

import shlex

from tests.support.managers.base import Manager

_CONFIGURATION = """
[supervisord]
nodaemon = true
logfile = %(here)s/supervisord.log
pidfile = %(here)s/supervisord.pid
childlogdir = %(here)s
[unix_http_server]
file = %(here)s/socket
username = someone
password = a-scratch-password
[supervisorctl]
serverurl = unix://%(here)s/socket
username = someone
password = a-scratch-password
[rpcinterface:supervisor]
supervisor.rpcinterface_factory = supervisor.rpcinterface:make_main_rpcinterface
[group:tools]
programs = dsh
[program:dsh]
autorestart = true
stdout_logfile = %(here)s/dsh.log
command = {command}
"""


class Supervisord(Manager):
    name = "supervisord"
    programs = ("supervisord", "supervisorctl")

    def launch(self, *, wrapped=False):
        command = [str(self.script(self.folder / "run", wrapped=True))] if wrapped else self.command
        self.file = self.folder / "supervisord.conf"
        self.file.write_text(_CONFIGURATION.format(command=shlex.join(command)))
        self.world.spawn(["supervisord", "-c", str(self.file)])

    def output(self):
        log = self.folder / "dsh.log"
        return log.read_text() if log.exists() else ""

    def ctl(self, *words):
        return self.run("supervisorctl", "-c", self.file, *words, "tools:dsh", check=False)

    def pid(self):
        return int(self.ctl("pid"))

    def restart(self):
        self.ctl("restart")
