import json
import socket
from contextlib import ExitStack

import pytest

from mcp_node import hosts
from mcp_node.home import Home
from mcp_node.hosts.events import edited_paths
from tests.support.letters import send
from tests.support.nodes import TEAM


def run_hook(node, host, payload):
    text = payload if isinstance(payload, str) else json.dumps(payload)
    done = node.shell("hook", host, stdin=text)
    return done.returncode, done.stdout, done.stderr


def event(name, session="s", **fields):
    return {"hook_event_name": name, "session_id": session, "conversation_id": session, **fields}


def test_mail_is_announced_at_a_prompt_and_urgent_mail_holds_a_turn_once(node, host):
    agent = host(node, "backend")
    prompt, stop = (event(name, agent.session) for name in ("UserPromptSubmit", "Stop"))
    assert (
        run_hook(node, "claude-code", prompt) == run_hook(node, "claude-code", stop) == (0, "", "")
    )

    send(node, "backend", auto_poke=False)
    output = json.loads(run_hook(node, "claude-code", prompt)[1])["hookSpecificOutput"]
    assert output["additionalContext"].startswith("[mesh] You have 1 unread message.")
    assert agent.hook("Stop") is None

    send(node, "backend", auto_poke=False, urgent=True)
    assert agent.hook("Stop", stop_hook_active=True) is None
    assert json.loads(run_hook(node, "claude-code", stop)[1])["decision"] == "block"
    node.down()
    node.up()
    assert agent.hook("Stop") is None


def test_no_turn_is_added_to_a_conversation_that_its_user_has_left(node, host):
    agent = host(node, program="opencode")
    agent.hook("Shown", source="resume")
    agent.call("register_agent", name="backend", team=TEAM)
    send(node, "backend", auto_poke=False, urgent=True)
    for elsewhere in ("", "another"):
        agent.hook("Shown", session_id=elsewhere, source="resume")
        assert agent.hook("Stop") is None
    agent.hook("Shown", source="resume")
    assert "Urgent" in agent.hook("Stop")


def test_a_hook_does_not_queue_for_a_node_that_has_stalled(nodes):
    node = nodes.add()
    (home := Home(str(node.home))).create()
    with ExitStack() as stack:
        stalled, queued = (stack.enter_context(socket.socket(socket.AF_UNIX)) for _ in range(2))
        stalled.bind(home.socket)
        stalled.listen(0)
        queued.connect(home.socket)
        assert run_hook(node, "claude-code", event("Stop")) == (0, "", "")


def test_a_hook_that_is_installed_twice_acts_once(node, host):
    agent = host(node, "backend")
    send(node, "backend", auto_poke=False)
    for order in ((False, True), (True, False), (False, True)):
        said = [agent.hook("UserPromptSubmit", project, prompt="again") for project in order]
        assert [bool(text) for text in said] == [True, False]


@pytest.mark.parametrize("name", hosts.NAMES)
def test_with_the_node_down_every_hook_is_silent_and_starts_nothing(nodes, name):
    node = nodes.add()
    for each in hosts.facet(name, "hooks").DIALECT.kinds:
        payload = event(each, tool_input={"file_path": "a.py"})
        assert run_hook(node, name, payload) == (0, "", "")
    assert not node.home.exists()


def test_input_that_makes_no_sense_is_passed_over(node):
    odd = [event("Stop", session=7), event("PreToolUse", tool_input=3), event("SubagentStop")]
    odd.append(event("PreToolUse", tool_input={"file_path": "a\0b"}))
    for payload in ("", "[1]", "{", "[" * 100_000, *odd):
        assert run_hook(node, "claude-code", payload) == (0, "", "")


@pytest.mark.parametrize(
    ("name", "event_name", "status", "key"),
    [
        ("codex", "PreToolUse", 0, '"permissionDecision": "deny"'),
        ("gemini", "AfterAgent", 0, '"decision": "deny"'),
        ("cursor", "stop", 0, '"followup_message"'),
        ("kimi-code", "Stop", 2, ""),
    ],
)
def test_each_host_is_answered_in_its_own_words(capsys, name, event_name, status, key):
    assert hosts.facet(name, "hooks").DIALECT.answer(event_name, "why") == status
    out, err = capsys.readouterr()
    assert key in out
    assert "why" in (err if status else out)


def test_every_path_in_a_patch_is_found():
    patch = (
        "*** Begin Patch\r\n*** Update File: a: b.py\r\n*** Move to: c.py\n"
        "+*** Add File: quoted.py\n  *** Delete File: d e.py\n*** End Patch"
    )
    assert edited_paths({"command": patch}) == ["a: b.py", "c.py", "d e.py"]
