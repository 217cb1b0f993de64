import tempfile
from pathlib import Path

import pytest

from tests.support.dashboard import chromium, new_page
from tests.support.nodes import Nodes


# Playwright runs an event loop for as long as it is open, which async tests could not live with.
@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    page = new_page(browser)
    yield page
    page.context.close()
    assert page.faults == []


@pytest.fixture(scope="module")
def trio():
    """Three linked nodes that last for a module. The last has markup for a name."""
    with (
        tempfile.TemporaryDirectory(prefix="mesh-") as folder,
        Nodes(Path(folder).resolve()) as nodes,
    ):
        yield nodes.mesh("a", "b", "<b>c")
