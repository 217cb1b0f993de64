"""The scripts in examples/, run as their comments say, passing on what they print."""

import re
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.netns import all_online

pytestmark = pytest.mark.netns

EXAMPLES = Path(__file__).parents[2] / "examples"
UNNAMED = {"MESH_DEVICE": None}


@contextmanager
def running(node, script, *words):
    command = [*node.prefix, EXAMPLES / script, *words]
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=node.env, cwd=node.user_home, **options) as process:
        try:
            yield process.stdout
            assert process.wait() == 0
        finally:
            process.kill()


def output(node, script, *words):
    with running(node, script, *words) as printed:
        return printed.read()


def test_two_laptops(lan, nodes):
    ana, ben = (lan.node(nodes, name, env=UNNAMED) for name in ("first", "second"))
    with running(ana, "two_laptops.sh", "ana") as printed:
        code = next(line.split()[-1] for line in printed if "mesh join " in line)
        assert "Welcome. The API is on port 8000." in output(ben, "two_laptops.sh", "ben", code)
        assert "Hello from the second laptop." in printed.read()


def test_tailscale_teammate(lab, lan, nodes):
    admin, far = lan.node(nodes, "ana"), lab.lan("100.64.0")
    admin.run("init", "shop")
    host = far.host(names={"ana.tail1234.ts.net": admin.host.ip})
    teammate = far.node(nodes, "teammate", host=host, env=UNNAMED)

    script = "tailscale_teammate.sh"
    [key] = re.findall(r"^key +(\S+)", output(teammate, script, "key"), re.MULTILINE)
    [mesh_id] = re.findall(r"--mesh (\S+)", output(admin, script, "admit", key))
    assert "Joined shop as cho" in output(teammate, script, "join", mesh_id, "ana.tail1234.ts.net")
    all_online(admin, teammate)
