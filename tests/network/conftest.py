import pytest

from tests.support.netns import Lab


@pytest.fixture
def lab():
    with Lab() as made:
        yield made


@pytest.fixture
def nodes(lab, nodes):
    """As everywhere, but stopped before their lab is removed."""
    return nodes


@pytest.fixture
def lan(lab):
    return lab.lan()
