import pytest

from dsh_rebound.sandbox import browsers
from tests.support import faults

pytestmark = pytest.mark.needs("|".join(browsers.CHROMIUMS))


@pytest.mark.parametrize(("seed", "bridge"), [(1, True), (2, False)])
def test_killing_any_part_at_any_phase_loses_and_doubles_nothing(seed, bridge):
    assert set(faults.run(4, seed, bridge=bridge)) == set(faults.VICTIMS)
