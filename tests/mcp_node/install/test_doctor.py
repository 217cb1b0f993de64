import json
import subprocess

from mcp_node.install.doctor import _network
from tests.support.nodes import eventually


def faults(node):
    done = node.shell("doctor", "--json", env={"PATH": "/nonexistent"})
    found = {each["check"]: each for each in json.loads(done.stdout)["findings"] if not each["ok"]}
    assert done.returncode == bool(found)
    return found


def test_each_fault_comes_with_a_fix_that_works(nodes):
    a, b = nodes.mesh("a", "b")
    (a.user_home / ".gemini").mkdir()
    (a.home / "token").chmod(0o644)
    b.down()

    found = faults(a)
    assert set(found) == {"gemini", "permissions", "peer"}
    assert set(faults(b)) == {"node", "hosts"}
    assert not b.run("status")["running"]

    for check in ("gemini", "permissions"):
        subprocess.run(found[check]["fix"].split("`")[1], shell=True, env=a.env, check=True)
    b.up()
    eventually(lambda: faults(a) == {})


def test_a_clock_that_is_off_is_named():
    status = {"mesh": {"name": "team"}, "problems": []}
    peers = [{"name": n, "round_trip_s": 0.001, "skew_s": s} for n, s in (("b", -300), ("c", 2))]
    [finding] = [each for each in _network(status, {"mdns": True, "peers": peers}) if each.fix]
    assert finding.message == "The clock of b is 5 minutes behind this one."
