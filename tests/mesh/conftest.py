import pytest

from tests.simulator.stage import staged
from tests.support.devices import Devices


@pytest.fixture
async def devices(tmp_path):
    async with Devices(tmp_path) as running:
        yield running


@pytest.fixture
def world():
    """Three simulated devices, all linked."""
    with staged(3) as three:
        yield three
