"""Fixtures that all tests share, and what each marked group needs from the machine."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

pytest.register_assert_rewrite("tests.support")

from tests.support import programs  # noqa: E402
from tests.support.forked import ForkServer  # noqa: E402
from tests.support.nodes import Node, Nodes  # noqa: E402

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
# Hypothesis also draws on the literals of whichever modules are loaded, so a test's examples would
# depend on the tests that ran before it. There is no public switch for that.
providers._get_local_constants = lambda: providers._local_constants

PROGRAMS = {
    "netns": ["ip", "nft", "tcpdump"],
    "hosts": ["npm", "tmux"],
    "browser": ["chromium"],
}


def pytest_runtest_setup(item):
    """A test that this machine cannot run is skipped with the reason. In CI it fails."""
    marks = {mark.name for mark in item.iter_markers()}
    missing = [name for mark in marks for name in PROGRAMS.get(mark, ()) if not shutil.which(name)]
    if marks & {"netns", "hosts"} and (sys.platform != "linux" or os.geteuid() != 0):
        missing.append("root on Linux, for network namespaces")
    if "hosts" in marks and (absent := programs.missing()):
        missing.append(absent)
    if missing:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {', '.join(missing)}")


@pytest.fixture(scope="session", autouse=True)
def _forked_nodes():
    Node.fork_server = ForkServer()
    yield
    Node.fork_server.close()


@pytest.fixture
def nodes():
    # pytest's own folders have paths too long for Unix sockets.
    folder = Path(tempfile.mkdtemp(prefix="mesh-")).resolve()
    with Nodes(folder) as started:
        yield started
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def node(nodes):
    """One running node, `a`, in no mesh."""
    return nodes.start("a")
