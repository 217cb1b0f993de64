import pytest

from tests.support.devices import Devices


@pytest.fixture
async def devices(tmp_path):
    async with Devices(tmp_path) as running:
        yield running
