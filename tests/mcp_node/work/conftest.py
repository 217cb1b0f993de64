"""Most tests share one mesh, and each works in a team of its own."""

import secrets
import tempfile
from pathlib import Path

import pytest

from tests.mcp_node.work.support import Worker, acquainted
from tests.support.nodes import Nodes


@pytest.fixture(scope="package")
def laptops():
    with (
        tempfile.TemporaryDirectory(prefix="mesh-") as folder,
        Nodes(Path(folder).resolve()) as all_,
    ):
        yield all_.mesh("a", "b")


@pytest.fixture
def team():
    return f"team-{secrets.token_hex(4)}"


@pytest.fixture
def pair(laptops, team):
    """`ann:a` and `bob:b`."""
    a, b = laptops
    return acquainted(Worker(a, "ann", team), Worker(b, "bob", team))
