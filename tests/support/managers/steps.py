"""The fixture and the steps that the tests of managers share."""

import pytest

from dsh_rebound.demo.sandbox import until
from tests.support.managers.base import managing


def under(*kinds):
    """Run a test once for each of these managers."""
    cases = [pytest.param(k, id=k.__name__, marks=pytest.mark.needs(*k.programs)) for k in kinds]
    return pytest.mark.parametrize("manager", cases, indirect=True)


@pytest.fixture
def manager(request):
    if lacking := request.param.lacking():
        pytest.skip(f"needs {lacking}")
    with managing(request.param) as made:
        # The report of a failed test shows this world's logs.
        request.node.funcargs["world"] = made.world
        yield made


def restart_and_resume(manager, mechanism, freeze=None):
    """A cut turn and its queue carry on, on one DSH that the manager owns and leaves alone."""
    world = manager.world
    cut = world.mid_answer("queued")
    before, count = world.status_when(lambda status: status["running"]), manager.restarts()
    if freeze:
        freeze()

    done = world.ok("restart", "--now", "--skip-check")

    assert (done["mechanism"], done["resumed"]) == (mechanism, [cut])
    assert done["boot_id"] not in (None, before["boot_id"])
    dsh, after = manager.the_dsh(), manager.restarts()
    assert (after == count) == (mechanism == "in-place")
    until(lambda: len(world.heard(cut)) >= 3, 60, "the queued message")
    # After a kill the queue survives, and its first message shares a turn with the notice.
    assert world.finished(cut, 2) == ["SLOW", "<notice>", "queued"]
    assert world.ok("status")["boot_id"] == done["boot_id"]
    assert (manager.the_dsh(), manager.restarts()) == (dsh, after)
    return done
