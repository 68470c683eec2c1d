"""A real `systemd --user`, in a control group and a mount namespace of its own."""

import shlex

from dsh_rebound.demo.sandbox import until
from tests.support.managers import isolation
from tests.support.managers.base import Manager

_JOIN = 'echo $$ > "$0/cgroup.procs" && exec unshare --mount --cgroup sh -ec "$1"'
_BOOT = """
mount -t tmpfs tmpfs /run
mkdir -p /run/systemd/system
mount -t cgroup2 cgroup2 /sys/fs/cgroup
exec systemd --user --unit=idle.target --log-target=console
"""


class Systemd(Manager):
    name = "systemd"
    programs = ("systemd", "systemctl", "systemd-run", "unshare")
    unit = "dsh.service"

    @classmethod
    def lacking(cls):
        return super().lacking() or isolation.lacking()

    def __init__(self, world, cleanup):
        super().__init__(world, cleanup)
        runtime, self.units = self.folder / "run", self.folder / "units"
        runtime.mkdir(mode=0o700)
        self.units.mkdir()
        for env in (world.env, world.dsh_env):
            env["XDG_RUNTIME_DIR"] = str(runtime)
        # These alone are on its path, so that none of the machine's own user units starts.
        for target in ("idle", "basic", "shutdown"):
            (self.units / f"{target}.target").write_text("[Unit]\nDefaultDependencies=no\n")
        cgroup = cleanup.enter_context(isolation.child_cgroup())
        cgroup /= "user.slice/user-0.slice/user@0.service"
        cgroup.mkdir(parents=True)
        env = world.dsh_env | {"SYSTEMD_UNIT_PATH": str(self.units)}
        world.spawn(["sh", "-c", _JOIN, str(cgroup), _BOOT], env=env)
        until(lambda: self.ctl("is-active", "idle.target", check=False) == "active", what="systemd")

    def ctl(self, *words, check=True):
        return self.run("systemctl", "--user", *words, check=check)

    def define(self, command=(), unit="", service="Restart=always"):
        (self.units / self.unit).write_text(
            f"[Unit]\n{unit}\n[Service]\nExecStart={shlex.join(command or self.command)}\n"
            f"WorkingDirectory={self.world.work}\nStandardOutput=append:{self.world.output}\n"
            f"{service}\n"
        )
        self.ctl("daemon-reload")

    def launch(self, *, transient=False, **options):
        if transient:
            output = f"--property=StandardOutput=append:{self.world.output}"
            self.run("systemd-run", "--user", "--same-dir", "-u", self.unit, output, *self.command)
        else:
            self.define(**options)
            self.ctl("start", self.unit)

    def show(self, name):
        return self.ctl("show", "--value", "--property", name, self.unit)

    def pid(self):
        return int(self.show("MainPID"))

    def restarts(self):
        return self.show("NRestarts"), self.show("InvocationID")

    def restart(self):
        self.ctl("restart", self.unit)
