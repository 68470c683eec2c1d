"""The preload shortens a boot, and DSH still runs the code that is on disk."""

import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import playwright
import pytest

from dsh_rebound.base import paths
from dsh_rebound.demo.sandbox import until
from dsh_rebound.dsh.process import quick_boot
from tests.support.world import World

NODE = Path(playwright.__file__).parent / "driver" / "node"  # the system's may be too old
TELLS = """
import { writeFileSync } from 'node:fs'
export function apply(ctx) {
  const told = { word: 'WORD', env: process.env, frames: Error.stackTraceLimit }
  try {
    ctx.noSuchService
  } catch (error) {
    told.fault = error.stack.split('\\n').slice(0, 2)
  }
  writeFileSync(process.env.DSH_HOME + '/told', JSON.stringify(told))
}
"""


class Installation:
    """Laid out as pnpm does it: a program that imports `@scope/word` through a link."""

    def __init__(self, root):
        self.root, self.modules = root, root / "node_modules"
        shutil.copytree(paths.shipped("native_host/preload"), root / "preload")
        (root / "cache").mkdir()
        self.write("app/package.json", '{"type": "module"}')
        self.write("app/bin.js", "import word from '@scope/word'; console.log(word)")
        for name in ("one", "two"):
            self.package(f".store/{name}", name)
        self.link("one")

    def write(self, name, text):
        (self.modules / name).parent.mkdir(parents=True, exist_ok=True)
        (self.modules / name).write_text(text)

    def package(self, folder, word, main="index.js"):
        self.write(f"{folder}/package.json", json.dumps({"type": "module", "exports": f"./{main}"}))
        self.write(f"{folder}/{main}", f"export default '{word}'")

    def link(self, name):
        link = self.modules / "@scope/word"
        link.parent.mkdir(exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(self.modules / ".store" / name)

    def run(self):
        time.sleep(0.02)  # file times are coarse
        env = os.environ | {"NODE_OPTIONS": f'--require "{self.root}/preload/index.cjs"'}
        return subprocess.check_output([NODE, self.modules / "app/bin.js"], env=env, text=True)

    @property
    def memory(self):
        [file] = self.root.glob("cache/imports-*.json")
        return file


@pytest.fixture
def installed(tmp_path):
    made = Installation(tmp_path)
    assert made.run() == "one\n"
    return made


def test_an_import_is_remembered(installed):
    memory = json.loads(installed.memory.read_text())
    [remembered] = memory["imports"].values()
    remembered["url"] = remembered["url"].replace("/one/", "/two/")
    installed.memory.write_text(json.dumps(memory))
    assert installed.run() == "two\n"


CHANGES = {
    "edited": lambda it: it.write(".store/one/index.js", "export default 'two'"),
    "other exports": lambda it: it.package(".store/one", "two", main="other.js"),
    "linked anew": lambda it: it.link("two"),
    "a nearer copy": lambda it: it.package("app/node_modules/@scope/word", "two"),
    "now CommonJS": lambda it: [
        it.write(".store/one/package.json", '{"type": "commonjs", "exports": "./index.js"}'),
        it.write(".store/one/index.js", "module.exports = 'two'"),
    ],
}


@pytest.mark.parametrize("change", CHANGES)
def test_each_change_to_the_installation_is_seen(installed, change):
    CHANGES[change](installed)
    assert installed.run() == installed.run() == "two\n"


@pytest.mark.parametrize("text", ["", '{"stamps": {}', "null", '{"stamps": {}}'])
def test_a_damaged_memory_is_made_anew(installed, text):
    installed.memory.write_text(text)
    assert installed.run() == "one\n" and json.loads(installed.memory.read_text())["imports"]


def test_a_cache_that_cannot_be_written_costs_only_time(installed):
    shutil.rmtree(installed.root / "cache")
    (installed.root / "cache").write_text("in the way")
    assert installed.run() == "one\n"


@pytest.fixture
def state(tmp_path, monkeypatch):
    folder = tmp_path / ("中 文" if os.name == "nt" else '中 "文" \\ \t')
    monkeypatch.setattr(paths, "state_dir", lambda: folder)
    return folder


@pytest.mark.parametrize("options", [None, "", " ", '--title "a \\"b\\" 中"  '])
def test_node_and_the_keeper_both_get_the_users_exact_environment_back(state, options):
    env = {name: value for name, value in os.environ.items() if name != "NODE_OPTIONS"}
    env |= {} if options is None else {"NODE_OPTIONS": options}
    booted = env | quick_boot.prepare(env).variables

    def seen(given):
        return json.loads(
            subprocess.check_output([NODE, "-p", "JSON.stringify(process.env)"], env=given)
        )

    assert seen(booted) == seen(env)
    assert quick_boot.taken_from(booted) == quick_boot.taken_from(env) == env


@pytest.mark.parametrize("env", [{"A": "b"}, {"NODE_OPTIONS": "--no-warnings"}])
def test_the_option_that_the_first_release_added_is_taken_off(state, env):
    file = json.dumps((state / "quick-boot/preload/index.cjs").as_posix(), ensure_ascii=False)
    options = f"--require {file} {env.get('NODE_OPTIONS', '')}".rstrip()
    assert quick_boot.taken_from(env | {"NODE_OPTIONS": options}) == env


@pytest.mark.parametrize("env", [{}, {"NODE_OPTIONS": "--title \udcff"}])
def test_there_is_no_quick_boot_where_the_users_options_could_not_be_put_back(state, env):
    assert quick_boot.prepare(env) is None


def test_dsh_sees_its_own_environment_and_each_edit_and_still_loads_new_rows():
    with World(prefix="rebound 中文 ") as world:
        world.begin(bridge=True, command=world.with_plugin("tells", TELLS))
        first = json.loads((world.home / "told").read_text())
        assert "tells.mjs" in first["fault"][1]

        for mechanism in ("in-place", "relaunch"):
            world.configure(restart={"mechanism": mechanism})
            world.plugin("tells", TELLS.replace("WORD", word := f"{mechanism} {time.time()}"))
            world.ok("restart", "--skip-check")
            assert json.loads((world.home / "told").read_text()) == first | {"word": word}
            assert world.dshs()[0].environ()["NODE_OPTIONS"].count("quick-boot") == 1

        cache = world.state / "quick-boot/cache"
        assert len(list(cache.glob("compiled/*/*"))) > 1000  # what the first of those boots ran
        world.finished(world.new_session("hello"))
        assert list(cache.glob("imports-*.json")) and list(cache.glob("*.node"))
        world.patch(world.plugin("live", TELLS.replace("WORD", "live")))
        until(lambda: '"live"' in (world.home / "told").read_text())
