"""A tmux server whose only pane runs DSH, with variables that only that pane has."""

import psutil

from tests.support.managers.base import Manager


class Tmux(Manager):
    name = "tmux"
    programs = ("tmux",)

    def tmux(self, *words):
        return self.run("tmux", "-f", "/dev/null", "-S", self.folder / "socket", *words)

    def launch(self, command=()):
        own = self.world.dsh_env.items() - self.world.env.items()
        self.in_pane = [
            "env",
            *(f"{name}={value}" for name, value in own),
            *(command or self.command),
        ]
        self.tmux("new-session", "-d", "-x", "200", *self.in_pane)

    def output(self):
        return self.tmux("capture-pane", "-p", "-J")

    def pid(self):
        dead, pid = self.tmux("display-message", "-p", "#{pane_dead} #{pane_pid}").split()
        return 0 if dead == "1" else int(pid)

    def restart(self):
        """`respawn-pane -k` alone would skip DSH's clean-up and start a second beside it."""
        old = psutil.Process(self.pid())
        self.tmux("set-option", "-p", "remain-on-exit", "on")
        old.terminate()
        self.world.wait_gone(old)
        self.tmux("respawn-pane", "-k", *self.in_pane)
