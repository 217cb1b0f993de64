"""An agent is its name, for as long as a conversation speaks for it."""

import json
import os
import signal
import subprocess
import sys

import psutil
import pytest

from mesh.errors import MeshError
from tests.support.nodes import MESH, eventually

# A host that launches the relay, and lets another process keep the relay's input open.
HOST = """
import subprocess, sys, time
relay = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
print(relay.pid, flush=True)
time.sleep(300)
"""


def test_a_live_name_is_taken_only_on_purpose(node):
    first = node.agent("Backend")
    with pytest.raises(MeshError) as raised:
        node.agent("backend")
    assert raised.value.code == "name_in_use"

    second = node.agent("backend", takeover=True)
    assert second.registered["agent_id"] == first.registered["agent_id"]
    with pytest.raises(MeshError) as raised:
        first.call("get_inbox")
    assert raised.value.code == "unknown_agent"
    first.close()
    node.run("call", "list_agents", "--as", "backend")
    assert second.call("list_agents")["you"] == "Backend:a"
    assert node.addresses() == {"Backend:a": True}


def test_unread_mail_waits_for_a_name_that_has_unregistered(node):
    bob = node.agent("bob")
    node.run("send", "bob", "hello")
    assert bob.call("unregister_self")["ok"]
    assert node.refused("send", "bob", "again")["error"] == "unknown_recipient"
    assert node.agent("bob").registered["unread"] == 1


def test_the_arguments_of_cross_agent_teams_mcp_are_accepted(node):
    extra = {"agent_type": "codex", "ui_pid": 1, "thread_id": "t", "delivery": {"kind": "none"}}
    listed = node.agent("old", **extra).call("list_agents")["agents"]
    assert listed[0]["agent_type"] == "codex"
    for wrong in ({"name": "a:b"}, {"name": "a b"}, {"name": ""}, {"name": "x", "rol": "y"}):
        with pytest.raises(MeshError) as raised:
            node.stdio().call("register_agent", **wrong)
        assert raised.value.code == "invalid_request"


def test_when_the_host_is_killed_its_relay_exits_and_every_node_shows_it(nodes):
    a, b = nodes.mesh("a", "b")
    command = [sys.executable, "-c", HOST, MESH, "mcp", "--name", "bob", "--team", "shop"]
    with subprocess.Popen(
        command, env=b.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as host:
        relay = psutil.Process(int(host.stdout.readline()))
        eventually(lambda: a.addresses().get("bob:b"))
        host.kill()
        eventually(lambda: not (a.addresses()["bob:b"] or b.addresses()["bob:b"]))
        eventually(lambda: not relay.is_running() or relay.status() == psutil.STATUS_ZOMBIE)


def test_after_sleeping_past_the_presence_timeout_an_agent_goes_on(nodes):
    a, b = nodes.mesh("a", "b")
    alice, bob = a.agent("alice"), b.agent("bob")
    a.sees("bob:b")
    sleepers = (b.status()["pid"], bob.process.pid)
    try:
        for pid in sleepers:
            os.kill(pid, signal.SIGSTOP)
        eventually(lambda: a.addresses()["bob:b"] is False)
        alice.call("send_message", to_agent_name="bob:b", body="good morning")
    finally:
        for pid in sleepers:
            os.kill(pid, signal.SIGCONT)
    assert bob.call("get_inbox", wait_s=45)["messages"][0]["body"] == "good morning"
    eventually(lambda: a.addresses()["bob:b"])


@pytest.mark.parametrize("ending", ["kill", "down"])
def test_a_client_does_not_notice_a_restart(node, ending):
    over_stdio, over_http = node.agent("alice"), node.http()
    over_http.call("register_agent", name="bob", team="shop")
    waiting = over_stdio.begin("get_inbox", wait_s=45)
    over_stdio.request("ping")
    getattr(node, ending)()
    node.up()
    over_http.connection.close()
    over_http.call("send_message", to_agent_name="alice", body="still here")
    assert over_stdio.finish(waiting)["messages"][0]["from_address"] == "bob:a"


def test_sends_in_flight_when_the_node_dies_take_effect_once(node):
    alice = node.agent("alice")
    node.call("get_inbox", who="bob")
    pid = node.status()["pid"]
    calls = [alice.begin("send_message", to_agent_name="bob", body=str(n)) for n in range(100)]
    os.kill(pid, signal.SIGKILL)
    assert len({alice.finish(call)["message_id"] for call in calls}) == 100
    inbox = node.run("call", "get_inbox", json.dumps({"limit": 200}), "--as", "bob")
    assert [message["body"] for message in inbox["messages"]] == [str(n) for n in range(100)]


def test_a_client_whose_given_name_is_taken_can_choose_another_or_take_it(node):
    assert node.stdio("--name", "backend").call("list_agents")["you"] == "backend:a"
    second, third = (node.stdio("--name", "backend") for _ in range(2))
    with pytest.raises(MeshError) as raised:
        second.call("get_inbox")
    assert raised.value.code == "name_in_use"

    second.call("register_agent", name="other", project_dir="~no-such-user/x")
    third.call("register_agent", name="backend", takeover=True)
    assert [each.call("list_agents")["you"] for each in (second, third)] == ["other:a", "backend:a"]
