import pytest

from dsh_rebound.demo import browsers
from tests.support import faults

pytestmark = pytest.mark.needs("|".join(browsers.CHROMIUMS))


def test_killing_any_part_at_any_phase_loses_and_doubles_nothing():
    assert set(faults.run(4, seed=1, bridge=True)) == set(faults.VICTIMS)
