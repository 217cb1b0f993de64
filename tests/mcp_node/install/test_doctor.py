import json
import os
import subprocess

from mcp_node.home import Home
from mcp_node.hosts.codex import wiring
from mcp_node.install.doctor import _network, _permissions
from mcp_node.install.target import Target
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


def test_a_home_that_is_another_users_is_named_and_not_looked_into(tmp_path, monkeypatch):
    (tmp_path / "token").touch()
    monkeypatch.setattr(os, "getuid", lambda: tmp_path.stat().st_uid + 1)
    [finding] = _permissions(Home(str(tmp_path)))
    assert "sudo chown -R" in finding.fix


def test_a_codex_that_answers_nonsense_is_a_finding(tmp_path):
    (program := tmp_path / "codex").write_text("#!/bin/sh\necho Updating\nread line\n")
    program.chmod(0o755)
    [(message, _)] = wiring.check(Target({"PATH": str(tmp_path)}))
    assert "could not be asked" in message
