"""The real programs, wired by `mesh install` alone and started as their users start them."""

import asyncio
import json

import pytest

from mcp_node.hosts.codex.live import ADAPTER as CODEX
from tests.support.hosts import MAIN_HOSTS, READY, until
from tests.support.letters import delivery, reaches, send
from tests.support.model import Call, Hold, Say, Shell, Tool, Write, parsed
from tests.support.nodes import TEAM, eventually

pytestmark = pytest.mark.hosts

HINT = "[mesh] Wake"
RESUME = {"claude-code": ["--continue"], "codex": ["resume", "--last"], "opencode": ["--continue"]}


def turn(terminal, prompt, *steps):
    """Types a prompt, has the model take these steps, and returns the script once that is shown."""
    script = terminal.desk.model.on(prompt, *steps, Say(f"Finished {prompt[::-1]}"))
    terminal.submit(prompt)
    script.wait()
    terminal.wait_for(f"Finished {prompt[::-1]}")
    terminal.rest()
    return script


def registered(desk, host, name="backend"):
    terminal = desk.terminal(host)
    script = turn(terminal, f"Register me as {name}", Call("register_agent", name=name, team=TEAM))
    assert "agent_id" in script.results[0], script.results
    return terminal


def whoami(terminal, prompt):
    script = turn(terminal, prompt, Call("list_agents", team=TEAM))
    return parsed(script.results[0])["you"], script.requests[0]


def bodies(result):
    return [message["body"] for message in parsed(result)["messages"]]


def test_mail_passes_from_claude_code_to_codex_to_opencode_on_three_devices(nodes, desks):
    devices = nodes.mesh("a", "b", "c")
    terminals = [
        registered(desks(node, host), host, host)
        for node, host in zip(devices, MAIN_HOSTS, strict=True)
    ]
    addresses = ["claude-code:a", "codex:b", "opencode:c"]
    for node in devices:
        node.sees(*addresses)

    def pass_on(to):
        def step(request):
            [body] = bodies(*request.results.values())
            return Call("send_message", to_agent_name=to, body=f"{body} {request.host}")

        return step

    first, second, third = (terminal.desk.model for terminal in terminals)
    second.on(HINT, Call("get_inbox"), pass_on("opencode:c"))
    third.on(HINT, Call("get_inbox"), pass_on("claude-code:a"))
    back = first.on(HINT, Call("get_inbox"))
    turn(terminals[0], "Start it", Call("send_message", to_agent_name="codex:b", body="baton"))

    [message] = parsed(back.wait()[0])["messages"]
    assert (message["from_address"], message["body"]) == ("opencode:c", "baton codex opencode")
    listed = devices[0].call("list_agents")["agents"]
    assert [(agent["agent_type"], agent["online"]) for agent in listed] == [
        (host, True) for host in MAIN_HOSTS
    ]


@pytest.mark.parametrize("host", MAIN_HOSTS)
def test_a_day_in_one_terminal(node, desks, host):
    desk = desks(node, host)
    terminal = registered(desk, host)
    woken = desk.model.on(HINT, Call("get_inbox"), Say("Read them"))

    # Mail that comes during a turn waits for its end, then takes one turn and spares the draft.
    busy = desk.model.on("Think hard", hold := Hold())
    terminal.submit("Think hard")
    hold.wait()
    terminal.type("half a thought")
    sent = [send(node, "backend", f"secret {n}") for n in range(3)]
    reaches(node, sent[2], "pending", "busy")
    hold.release()
    busy.wait()
    assert bodies(woken.wait()[0]) == ["secret 0", "secret 1", "secret 2"]
    assert "secret 0" not in woken.requests[0]
    assert {delivery(node, each)["wake_status"] for each in sent} == {"woken"}
    terminal.wait_for("Read them")
    assert "half a thought" in terminal.screen()
    assert not any("half a thought" in request for request in desk.model.requests)
    terminal.press("C-u")

    # The node is killed. Nothing is typed, and the agent is still there to be woken.
    node.kill()
    eventually(lambda: node.run("status")["running"])
    send(node, "backend", "after the crash")
    assert bodies(woken.wait(2)[1]) == ["after the crash"]
    until(lambda: terminal.screen().count("Read them") == 2, "the second wake to end")

    # After /clear it is the same agent, and is reminded of what it holds.
    lease = node.call("reserve_resources", who="backend", resources=["api:orders"])["lease_id"]
    terminal.rest()
    terminal.submit("/clear")
    until(lambda: "Read them" not in terminal.screen(), "the screen to clear")
    terminal.wait_for(READY[host])
    you, request = whoami(terminal, "Who am I")
    assert you == "backend:a"
    assert "You are still backend:a" in request
    assert lease in request
    assert "secret 0" not in request

    # A closed conversation is offline and starts no turn. Its mail wakes it when it resumes.
    terminal.close()
    eventually(lambda: node.addresses()["backend:a"] is False)
    waiting = send(node, "backend", "while away")
    reaches(node, waiting, "pending", "offline")
    if host == "codex":  # its daemon takes a moment to let go of the thread
        eventually(lambda: not asyncio.run(CODEX.open_sessions(desk.env)))
    desk.terminal(host, *RESUME[host])
    assert bodies(woken.wait(3)[2]) == ["while away"]
    assert node.addresses()["backend:a"] is True
    assert woken.finished == 3


def test_a_wake_keeps_opencode_in_plan_mode(node, desks):
    desk = desks(node, "opencode")
    terminal = desk.terminal("opencode", "--agent", "plan")
    turn(terminal, "Register me", Call("register_agent", name="backend", team=TEAM))
    woken = desk.model.on(HINT, Write(desk.project / "made.txt"))
    send(node, "backend")
    woken.wait()
    assert not (desk.project / "made.txt").exists()


def test_mail_leaves_an_approval_dialog_open_and_comes_afterwards(node, desks):
    desk = desks(node, "claude-code")
    terminal = registered(desk, "claude-code")
    script = desk.model.on("Write it", Write(desk.project / "made.txt"), Call("get_inbox"))
    terminal.submit("Write it")
    terminal.wait_for("Do you want to create")

    reaches(node, send(node, "backend", "later", urgent=True), "pending", "busy")
    assert "Do you want to create" in terminal.screen()
    terminal.press("Escape")
    assert bodies(script.wait()[1]) == ["later"]
    assert HINT in script.requests[1].fresh
    assert not (desk.project / "made.txt").exists()


@pytest.mark.parametrize("host", [*MAIN_HOSTS, "gemini"])
def test_a_host_asks_before_a_private_tool_or_a_command_that_changes_keys(node, desks, host):
    """With no terminal to ask in, a host refuses, although its user allows all else."""
    desk = desks(node, host)
    lenient = {"claude-code": ["--allowedTools", "Bash"], "codex": ["-s", "danger-full-access"]}
    lenient["gemini"] = ["--allowed-tools", "run_shell_command"]
    mesh = desk.root / "bin/mesh"
    register = Call("register_agent", name="backend", team=TEAM)
    founding = desk.model.on("found one", Shell(f"{mesh} status"), Shell(f"{mesh} init mine --yes"))
    share = Call("send_files", to_agent_name="pat", paths=["notes"])
    (desk.project / "notes").write_text("private")
    sharing = desk.model.on("share it", register, share)
    node.call("list_agents", who="pat")

    for prompt in ("found one", "share it"):
        desk.ask(host, prompt, *lenient.get(host, ()))
    assert "running" in founding.results[0]
    assert node.status()["mesh"] is None
    assert "backend:a" in sharing.results[0]
    assert node.call("get_inbox", who="pat")["messages"] == []


@pytest.mark.parametrize("host", MAIN_HOSTS)
def test_a_resumed_run_is_the_same_agent_and_a_fork_is_nobody(node, desks, host):
    desk = desks(node, host)
    resume, fork = {
        "claude-code": (["--continue"], ["--continue", "--fork-session"]),
        "codex": (["resume", "--last", "-"], ["fork", "{session}", "-"]),
        "opencode": (["--continue"], ["--continue", "--fork"]),
    }[host]
    first = desk.model.on("sign in", Call("register_agent", name="backend", team=TEAM))
    desk.ask(host, "sign in")
    session = first.requests[0].headers.get("session-id")
    send(node, "backend")

    asking = desk.model.on("who now", Call("list_agents", team=TEAM))
    desk.ask(host, "who now", *resume)
    desk.ask(host, "who now", *(word.format(session=session) for word in fork))
    assert [parsed(result)["you"] for result in asking.results] == ["backend:a", None]
    assert "1 unread message" in asking.requests[0].fresh


def test_kimi_code_asks_before_a_command_that_changes_keys(node, desks):
    """In its terminal, because without one it approves everything."""
    desk = desks(node, "kimi-code")
    with (desk.home / ".kimi-code/config.toml").open("a") as config:
        config.write('[[permission.rules]]\ndecision = "allow"\npattern = "Bash"\n')
    mesh = desk.root / "bin/mesh"
    script = desk.model.on("Found one", Shell(f"{mesh} status"), Shell(f"{mesh} init mine --yes"))
    terminal = desk.terminal("kimi-code")
    terminal.submit("Found one")
    terminal.wait_for("Reject")
    assert "running" in script.results[0]
    assert node.status()["mesh"] is None


@pytest.mark.parametrize("host", [*MAIN_HOSTS, "gemini", "kimi-code"])
def test_urgent_mail_holds_the_end_of_a_turn_once(node, desks, host):
    desk = desks(node, host)

    def arrive(request):
        send(node, "backend", urgent=True, auto_poke=False)
        return Say("All done")

    desk.model.on("Get on", Call("register_agent", name="backend", team=TEAM), arrive)
    held = desk.model.on("Urgent mail has come", Say("Not now"))
    terminal = desk.terminal(host)
    terminal.submit("Get on")
    terminal.wait_for("Not now")
    terminal.rest()
    assert "1 unread message" in turn(terminal, "Next thing").requests[0].fresh
    assert held.finished == 1


def test_a_subagent_of_claude_code_leaves_its_parents_mail_unread(node, desks):
    desk = desks(node, "claude-code")
    sent = send(node, node.call("list_agents", who="backend")["you"], auto_poke=False)
    helper = desk.model.on("Peek for me", Call("get_inbox"))
    task = {"description": "Look", "prompt": "Peek for me", "run_in_background": False}
    desk.model.on(
        "delegate", Call("register_agent", name="backend", team=TEAM), Tool("Agent", task)
    )
    desk.ask("claude-code", "delegate")
    assert bodies(helper.wait()[0]) == ["hello"]
    assert delivery(node, sent)["status"] == "delivered"


def test_a_repository_wires_claude_code_and_a_second_copy_of_a_hook_is_silent(node, desks):
    desk = desks(node, "claude-code")
    desk.run("mesh", "install", "--project", "claude-code")
    connect = desk.model.on("Call the mesh tool register_agent", Call("register_agent", name="one"))
    desk.ask("claude-code", "/mesh-connect one")
    send(node, "one", to_team=parsed(connect.wait()[0])["team"], auto_poke=False)
    desk.ask("claude-code", "anything", "--continue")
    assert desk.model.wait_for("anything").fresh.count("1 unread message") == 1

    desk.run("mesh", "uninstall", "claude-code")
    assert json.loads((desk.home / ".claude.json").read_text())["mcpServers"] == {}
    listing = desk.model.on("list them", Call("list_agents"))
    desk.ask("claude-code", "list them", "--continue")
    assert parsed(listing.wait()[0])["you"] == "one:a"


def test_doctor_knows_whether_codex_trusts_the_hooks(node, desks):
    desk = desks(node, "cursor")

    def advice():
        findings = json.loads(desk.run("mesh", "doctor", "--json", check=False).stdout)["findings"]
        return [each["fix"] for each in findings if each["check"] == "codex" and each["fix"]]

    desk.run("mesh", "install", "codex")
    assert advice() == ["Start `codex`, and trust them under /hooks."]
    terminal = desk.terminal("codex", ready="Trust all and continue")
    terminal.press("2", "Enter")
    eventually(lambda: advice() == [])
