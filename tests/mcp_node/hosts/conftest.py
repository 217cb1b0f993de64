from contextlib import ExitStack

import pytest

from tests.support.hosts import Desk


@pytest.fixture
def desks(nodes):
    """Makes a desk at a node, with these hosts wired by `mesh install` alone."""
    with ExitStack() as stack:
        yield lambda node, *hosts: stack.enter_context(Desk.of(node)).install(*hosts)
