"""An agent follows its conversation and its terminal, with nothing for a model to remember."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from mesh.errors import MeshError
from tests.support.letters import delivery, reaches, send
from tests.support.nodes import TEAM, eventually
from tests.support.transcripts import ClaudeCode


@pytest.mark.parametrize("program", ["claude-code", "gemini"])
def test_clear_keeps_the_agent_and_a_fork_or_another_conversation_does_not(node, host, program):
    terminal = host(node, "backend", program=program)
    lease = terminal.call("reserve_resources", resources=["api:orders"])["lease_id"]

    recap = terminal.turn_to("clear")
    cleared = terminal.session
    assert "You are still backend:a" in recap
    assert lease in recap
    assert terminal.address == "backend:a"
    assert lease in terminal.hook("SessionStart", source="compact")

    assert terminal.turn_to("resume") is None
    assert terminal.address is None
    assert node.addresses() == {"backend:a": False}
    assert terminal.turn_to("clear") is None

    terminal.turn_to("resume", cleared)
    assert node.addresses() == {"backend:a": True}
    node.down()
    assert terminal.address == "backend:a"


def test_a_live_name_is_safe_and_an_offline_one_comes_with_its_mail(node, host):
    first, second = host(node, "backend"), host(node)
    with pytest.raises(MeshError, match="live conversation"):
        second.call("register_agent", name="backend", team=TEAM)

    # The same conversation in a second terminal does not take the first one offline as it leaves.
    twin = host(node, "backend", session=first.session)
    twin.call("list_agents", team=TEAM)
    twin.turn_to("resume")
    assert node.addresses() == {"backend:a": True}

    first.client.close()
    eventually(lambda: node.addresses() == {"backend:a": False})
    reaches(node, send(node, "backend", "waiting"), "pending", "offline")
    assert second.call("register_agent", name="backend", team=TEAM)["unread"] == 1
    assert host(node, session=first.session).address is None


def test_ten_conversations_in_one_folder_each_resume_as_themselves(node, host):
    names, leases = [f"agent{n}" for n in range(10)], {}
    with ThreadPoolExecutor(10) as pool:
        before = list(pool.map(lambda name: host(node, name), names))
        for name, terminal in zip(names, before, strict=True):
            leases[name] = terminal.call("reserve_resources", resources=[f"api:{name}"])["lease_id"]
            ClaudeCode(node.user_home, node.project, terminal.session).say(f"I am {name}")
            terminal.client.close()
        eventually(lambda: not any(node.addresses().values()))
        for name in names:
            send(node, name, f"for {name}")
        node.down()
        node.up()
        after = list(pool.map(lambda old: host(node, session=old.session), before))

    for name, terminal in zip(names, after, strict=True):
        assert [message["body"] for message in terminal.wake_up()] == [f"for {name}"]
        assert terminal.address == f"{name}:a"
        assert leases[name] in terminal.hook("SessionStart", source="compact")
        said = after[0].call("read_session", address=f"{name}:a")["messages"]
        assert [message["text"] for message in said] == [f"I am {name}"]


def test_a_subagent_leaves_its_parent_as_it_was(node, host):
    parent = host(node, "backend")
    lease = parent.call("reserve_resources", resources=["api:orders"])["lease_id"]
    parent.be("busy")
    sent = send(node, "backend", urgent=True, auto_poke=False)

    def as_subagent(tool, **arguments):
        parent.hook("PreToolUse", agent_id="helper", tool_use_id=tool)
        return parent.call(tool, _meta={"claudecode/toolUseId": tool}, **arguments)

    assert len(as_subagent("get_inbox")["messages"]) == 1
    for tool, arguments in (("register_agent", {"name": "helper"}), ("unregister_self", {})):
        with pytest.raises(MeshError, match="subagent"):
            as_subagent(tool, **arguments)
    for event in ("SessionStart", "UserPromptSubmit", "Stop"):
        assert parent.hook(event, agent_id="helper", session_id="the helper's own") is None
        assert parent.hook(event, agent_id="helper") is None

    assert node.addresses()["backend:a"] is True
    assert delivery(node, sent)["status"] == "delivered"
    assert lease in parent.hook("SessionStart", source="compact")
    assert len(parent.call("get_inbox")["messages"]) == 1


def test_a_relay_that_is_told_its_name_keeps_it_once_it_learns_its_thread(node):
    client = node.stdio("--name", "backend", "--team", TEAM, program="codex-mcp-client")
    assert client.call("list_agents", _meta={"threadId": "one"})["you"] == "backend:a"


@pytest.mark.parametrize("unload_delay", [0, 60])
def test_a_codex_thread_that_may_have_closed_yields_its_name(node, unload_delay):
    (node.user_home / ".codex").mkdir()
    (node.user_home / ".codex/config.toml").write_text(f"thread_unload_delay_secs = {unload_delay}")

    def register(thread):
        client = node.stdio(program="codex-mcp-client")
        return client.call("register_agent", name="backend", _meta={"threadId": thread})

    register("old")
    if unload_delay:
        assert register("new")["name"] == "backend"
    else:
        with pytest.raises(MeshError, match="live conversation"):
            register("new")
