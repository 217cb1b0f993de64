import signal
import subprocess

import psutil
import pytest

from tests.support.nodes import MESH


@pytest.fixture
def user(nodes):
    """Someone whose own node is not running, and who has an empty folder for temporary files."""
    scratch = nodes.folder / "tmp"
    scratch.mkdir()
    yield (node := nodes.add("user", env={"TMPDIR": str(scratch)}))

    homes = (each.info["environ"] or {} for each in psutil.process_iter(["environ"]))
    assert [env for env in homes if env.get("MESH_HOME", "").startswith(str(scratch))] == []
    assert list(scratch.iterdir()) == []
    assert not node.home.exists()


def test_the_demo_shows_the_main_job_and_leaves_nothing_behind(user):
    done = user.shell("demo")
    assert (done.returncode, done.stderr) == (0, "")
    for outcome in (
        "all three see the agents backend:ana, frontend:ben, tests:cho",
        "from frontend:ben: Thanks",
        "the text is in 0 of his files",
        "from backend:ana: Please rerun the checkout suite.",
        "ben has heard, and now sees backend:ana, frontend:ben\n",
        "was revoked by ana",
    ):
        assert outcome in done.stdout


def test_a_demo_that_is_interrupted_leaves_nothing_behind(user):
    with subprocess.Popen([MESH, "demo"], env=user.env, stdout=subprocess.PIPE, text=True) as demo:
        next(line for line in demo.stdout if "mesh invite" in line)
        demo.send_signal(signal.SIGTERM)
        assert demo.wait() == 130
