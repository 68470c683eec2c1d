import os
from pathlib import Path

import pytest

from dsh_rebound.demo import browsers
from tests.support.browser import STILL


@pytest.fixture(autouse=True)
def welcomed(world):
    world.skip_welcome()


@pytest.fixture
def browser(world):
    with browsers.chromium(world, **STILL) as made:
        yield made


@pytest.fixture
def shot():
    """Saves screenshots into the folder that DSH_REBOUND_SCREENSHOTS names, if any."""

    def save(page, name, **options):
        if folder := os.environ.get("DSH_REBOUND_SCREENSHOTS"):
            page.screenshot(path=Path(folder, f"{name}.png"), **options)

    return save
