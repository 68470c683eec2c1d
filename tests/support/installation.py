"""The package as a user installs it: a built wheel in an environment of its own."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[2]
RELEASED = "84d7110"
"""Version 0.1.1."""


def _run(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, **options).stdout


class Installation:
    """Its dependencies are borrowed from the tests' environment, so that nothing is downloaded."""

    def __init__(self, world):
        self.world, self.folder = world, world.root / "venv"
        self.python = self.folder / "bin/python"
        _run("uv", "venv", "--offline", "--python", sys.executable, self.folder)
        [packages] = self.folder.glob("lib/*/site-packages")
        (packages / "borrowed.pth").write_text(str(Path(pytest.__file__).parents[1]))

    def install(self, commit=None):
        """The checkout as it is, or a commit of it."""
        source, dist = REPOSITORY, self.world.root / f"dist-{commit}"
        if commit:
            source = self.world.root / commit
            source.mkdir()
            _run("tar", "-x", cwd=source, input=_run("git", "archive", commit, cwd=REPOSITORY))
        _run("uv", "build", "--offline", "--wheel", "--out-dir", dist, source)
        options = ["--offline", "--no-deps", "--reinstall", "--link-mode=copy"]
        _run("uv", "pip", "install", *options, "--python", self.python, *dist.glob("*.whl"))

    def ok(self, *words):
        command = [self.folder / "bin/dsh-rebound", *words, "--json"]
        done = subprocess.run(command, env=self.world.env, cwd=self.world.root, capture_output=True)
        assert done.returncode == 0, (done.stdout, done.stderr)
        return json.loads(done.stdout)
