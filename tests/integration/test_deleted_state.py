"""A DSH that we restarted does not depend on our files, and does not bring them back."""

import shutil
from contextlib import suppress

import httpx
import psutil
import pytest

from dsh_rebound.demo.sandbox import until
from tests.support.world import World

STARTS_THREADS = """
import { execFileSync } from 'node:child_process'
import { once } from 'node:events'
import { SHARE_ENV, Worker } from 'node:worker_threads'

const TELL = `require('node:worker_threads').parentPort.postMessage(globalThis.usersPreload)`
const NEST = `
  const { Worker, parentPort } = require('node:worker_threads')
  parentPort.once('message', () =>
    new Worker(${JSON.stringify(TELL)}, { eval: true }).on('message', (m) => parentPort.postMessage(m)))`
class Subclass extends Worker {}
const answer = (worker) => once(worker, 'message').then(([message]) => message, String)

export const inject = ['connection']
export function apply(ctx) {
  const early = new Worker(NEST, { eval: true })
  early.unref()
  const fetch = async () => Response.json({
    plain: await answer(new Worker(TELL, { eval: true })),
    subclass: await answer(new Subclass(TELL, { eval: true })),
    sameEnv: await answer(new Worker(TELL, { eval: true, env: process.env })),
    sharedEnv: await answer(new Worker(TELL, { eval: true, env: SHARE_ENV })),
    nested: (early.postMessage('go'), await answer(early)),
    child: execFileSync(process.execPath, ['--version'], { encoding: 'utf8' }).includes('.'),
  })
  ctx.connection.fetch.register({ path: '/api/threads', methods: ['GET'], requestBody: 'buffered', fetch })
}
"""


def begin(world, mechanism):
    """Start DSH with a preload of the user's own, and restart it with the quick boot."""
    own = world.root / "own.cjs"
    no_execve = "process.execve = undefined" if mechanism == "wrapper" else ""
    own.write_text(f"globalThis.usersPreload = true; {no_execve}")
    world.dsh_env["NODE_OPTIONS"] += f" --require {own} --max-old-space-size=2048"
    first = world.begin(
        bridge=mechanism != "relaunch", command=world.with_plugin("threads", STARTS_THREADS)
    )
    assert world.ok("restart", "--skip-check")["mechanism"] == mechanism
    return first


def delete_state(world):
    """No keeper comes back, as after the package was removed, so only DSH could write there."""
    (world.home / "rebound/keeper.json").unlink(missing_ok=True)
    world.kill(world.keeper())
    shutil.rmtree(world.state)


def assert_unaffected(world):
    answers = world.http.get(f"{world.url}api/threads").json()
    assert answers == dict.fromkeys(answers, True) and len(answers) == 6
    world.finished(world.new_session("hello"))


def restart_through_the_bridge(world):
    """With no keeper, which would put the preload back."""
    old, boots = hello(world), printed_urls(world)
    preload = world.state / "quick-boot/preload-2/index.cjs"
    request = {
        "boot_id": old["boot_id"],
        "arguments": old["arguments"],
        "quick_boot": {"file": str(preload), "variables": world.quick_boot},
    }
    with suppress(httpx.TransportError):  # DSH may close the connection first
        world.http.post(f"{world.url}api/rebound/restart", json=request)
    until(lambda: printed_urls(world) > boots, 60, "the next boot")


def hello(world):
    return world.http.get(f"{world.url}api/rebound/boot").json()


def printed_urls(world):
    return world.output.read_text().count("dsh web: http")


@pytest.mark.parametrize("mechanism", ["in-place", "wrapper"])
def test_threads_children_the_next_restart_and_the_exit_all_work(mechanism):
    with World() as world:  # with an empty cache, so that DSH has something to save
        first = begin(world, mechanism)

        delete_state(world)

        assert_unaffected(world)
        restart_through_the_bridge(world)
        assert_unaffected(world)
        psutil.Process(hello(world)["pid"]).terminate()
        assert first.wait() == 0 and not world.state.exists()


def test_a_relaunched_dsh_works_and_a_new_keeper_restarts_it():
    with World() as world:
        begin(world, "relaunch")

        delete_state(world)

        assert_unaffected(world)
        assert not world.state.exists()
        assert world.ok("restart", "--now", "--skip-check")["mechanism"] == "relaunch"
        assert world.dshs()[0].environ() == world.dsh_env | world.quick_boot


def test_after_uninstall_dsh_works_and_fills_no_cache():
    with World() as world:
        first = begin(world, "in-place")

        world.ok("uninstall")

        assert_unaffected(world)
        first.terminate()
        assert first.wait() == 0 and not (world.state / "quick-boot/cache").exists()
