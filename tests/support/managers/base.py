"""What every manager's set-up has in common."""

import shlex
import shutil
import subprocess
from contextlib import ExitStack, contextmanager

import psutil

from dsh_rebound.demo.sandbox import until
from tests.support.world import World

FAULTS = """
import { existsSync, rmSync } from 'node:fs'
const flag = (name) => `${process.env.DSH_HOME}/${name}`
if (existsSync(flag('broken'))) {
  console.error('This plugin is broken.')
  process.exit(3)
}
export function apply() {
  setInterval(() => {
    if (!existsSync(flag('spin'))) return
    rmSync(flag('spin'))
    for (;;);
  }, 50).unref()
}
"""


class Manager:
    name: str
    """The mechanism."""
    programs: tuple[str, ...]

    def __init__(self, world: World, cleanup: ExitStack):
        self.world, self.cleanup = world, cleanup
        self.folder = world.root / self.name
        self.folder.mkdir()
        self.command = world.with_plugin("faults", FAULTS)

    @classmethod
    def lacking(cls):
        """What this machine would need in order to run it."""
        return next((program for program in cls.programs if not shutil.which(program)), None)

    @classmethod
    @contextmanager
    def surroundings(cls):
        """What must be entered before the sandbox is made."""
        yield

    def launch(self, **options):
        raise NotImplementedError

    def output(self):
        return self.world.output.read_text() if self.world.output.exists() else ""

    def pid(self):
        """The process that the manager says it runs, or 0."""
        raise NotImplementedError

    def restarts(self):
        """Something that moves each time the manager starts DSH."""
        return self.pid()

    def restart(self):
        """As its user would, without us."""
        raise NotImplementedError

    def begin(self, **options):
        self.launch(**options)
        self.world.log_in(self.output)
        return self.world.watched()

    def run(self, *command, check=True, env=None):
        done = subprocess.run(
            list(map(str, command)),
            env=env or self.world.env,
            cwd=self.world.work,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert not (check and done.returncode), (command, done.stdout, done.stderr)
        return done.stdout.strip()

    def script(self, path, command=(), *, wrapped=False):
        """With `wrapped`, the shell stays above DSH and passes no signal on."""
        path.parent.mkdir(parents=True, exist_ok=True)
        line = shlex.join(map(str, command or self.command))
        path.write_text(
            f"#!/bin/sh\n{line} 2>&1\nexit\n" if wrapped else f"#!/bin/sh\nexec {line} 2>&1\n"
        )
        path.chmod(0o755)
        return path

    def the_dsh(self):
        """The only DSH, which must be the manager's."""
        [dsh] = self.world.dshs()
        assert self.pid() in [process.pid for process in (dsh, dsh.parent())]
        return dsh

    def spin(self):
        flag = self.world.home / "spin"
        flag.touch()
        until(lambda: not flag.exists(), what="DSH to enter its busy loop")

    def suspend(self):
        dsh = self.the_dsh()
        dsh.suspend()
        until(lambda: dsh.status() == psutil.STATUS_STOPPED)

    @contextmanager
    def broken(self):
        """DSH exits with code 3 at each boot."""
        (self.world.home / "broken").touch()
        yield
        (self.world.home / "broken").unlink()


@contextmanager
def managing(kind):
    """A scratch user whose DSH that manager is about to run."""
    with kind.surroundings(), World() as world, ExitStack() as cleanup:
        try:
            yield kind(world, cleanup)
        except BaseException as error:
            error.add_note(world.post_mortem())
            raise
