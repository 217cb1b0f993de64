import tempfile
from pathlib import Path

import pytest

from tests.support.hosts import Desk
from tests.support.jobs import Asker, seat
from tests.support.nodes import Nodes


@pytest.fixture(scope="module")
def desk():
    with Desk() as desk:
        yield desk


@pytest.fixture(scope="module")
def shared_nodes(desk):
    """Nodes that last for a module, whose tests each have an asker of their own."""
    with (
        tempfile.TemporaryDirectory(prefix="mesh-") as folder,
        Nodes(Path(folder).resolve()) as nodes,
    ):
        yield nodes


@pytest.fixture(scope="module")
def laptop(shared_nodes, desk):
    return seat(shared_nodes.add("laptop"), desk).up()


@pytest.fixture
def asker(laptop):
    return Asker(laptop)
