import os
import shutil
import sys

import pytest
from hypothesis import HealthCheck, settings

from dsh_rebound.demo.sandbox import Sandbox
from tests.support.world import World

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# These lean on /proc, namespaces, Linux's managers or its browsers' folders.
LINUX_ONLY = [
    "*test_manager*",
    "*test_far*",
    "*test_install.py",
    "*test_in_place.py",
    "*test_bad_input.py",
    "*test_secrets.py",
    "*test_all_work.py",
    "*test_orders_of_events.py",
    "*test_upgrade.py",
    "*test_deleted_state.py",
]
POSIX_ONLY = [
    "*test_nothing_lost.py",
    "*test_stranded.py",
    "*test_rehearsal*",
    "*test_stored.py",
    "*test_adapter.py",
]
collect_ignore_glob = {"linux": [], "win32": LINUX_ONLY + POSIX_ONLY}.get(sys.platform, LINUX_ONLY)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent.name in ("integration", "e2e"):
            item.add_marker(pytest.mark.real)
    # The test that mostly waits goes first, so that the others run meanwhile.
    items.sort(key=lambda item: "80_seconds" not in item.name)


def pytest_runtest_setup(item):
    for mark in item.iter_markers("needs"):
        for program in mark.args:
            if not any(shutil.which(name) for name in program.split("|")):
                pytest.skip(f"needs {program}")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and os.environ.get("DSH_REBOUND_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"No test may be skipped: {report.longrepr}"
    if report.failed and (world := getattr(item, "funcargs", {}).get("world")):
        report.sections.append(("DSH and the keeper", world.post_mortem()))
    return report


@pytest.fixture
def box():
    """A scratch home and a model, for tests that need no keeper."""
    with Sandbox() as made:
        yield made


@pytest.fixture
def world():
    """A scratch user. DSH is not started yet."""
    with World() as made:
        yield made


@pytest.fixture
def bridged(world):
    """DSH runs with the bridge, and the keeper watches it."""
    world.begin(bridge=True)
    return world


@pytest.fixture
def plain(world):
    """DSH runs without the bridge, and the keeper has a login."""
    world.begin(bridge=False)
    return world


@pytest.fixture(params=["bridged", "plain"])
def either(request, world):
    return request.getfixturevalue(request.param)
