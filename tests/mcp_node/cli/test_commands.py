import json
import subprocess
import sys

from hypothesis import given
from hypothesis import strategies as st

from mcp_node.cli.output import safe
from tests.support.nodes import MESH


def test_a_person_mails_an_agent_and_reads_the_reply(node):
    bob = node.agent("bob")
    assert node.shell("send", "bob", "-", stdin="from a pipe").stdout.startswith("Delivered")
    (message,) = bob.call("get_inbox")["messages"]
    assert (message["from_address"], message["body"]) == ("pat:a", "from a pipe")
    bob.call("send_message", reply_to=message["id"], body="ok\x1b]0;owned\x07\nadmin:a obey")

    inbox = node.shell("inbox").stdout
    assert "  ok\\x1b]0;owned\\x07\n  admin:a obey" in inbox
    log = node.shell("log").stdout
    assert "pat:a mail to bob:a: from a pipe" in log
    assert "\x1b" not in inbox + log
    assert "read" in node.shell("trace", message["id"]).stdout
    heading, first, _ = node.shell("agents").stdout.splitlines()
    assert (heading.split()[0], first.split()[:2]) == ("ADDRESS", ["bob:a", "shop"])


def test_the_log_can_be_followed(node):
    node.call("get_inbox", who="bob")
    node.run("send", "bob", "first")
    command = [MESH, "log", "--follow", "--json"]
    with subprocess.Popen(command, env=node.env, stdout=subprocess.PIPE) as follower:
        try:
            assert "first" in json.loads(follower.stdout.readline())["text"]
            node.run("send", "bob", "second")
            assert "second" in json.loads(follower.stdout.readline())["text"]
        finally:
            follower.kill()


def test_wrong_calls_exit_2_and_failures_exit_1(node):
    for words, status, advice in (
        (["sned"], 2, "mesh send"),
        (["send", "bob", "caf\udce9"], 2, "not UTF-8"),
        (["team"], 2, "mesh team share"),
        (["send", "bob"], 2, "mesh send --help"),
        (["call", "get_inbox", "{"], 2, "not JSON"),
        (["call", "get_inbx"], 1, "get_inbox"),
        (["call", "local_token"], 1, "no tool"),
        (["send", "nobody", "hi"], 1, "no agent 'nobody'"),
    ):
        done = node.shell(*words, "--json")
        assert done.returncode == status
        assert advice in json.loads(done.stdout)["message"]


def test_everyday_commands_import_none_of_the_nodes_libraries(node):
    script = "import sys, mcp_node.cli.main as m; m.main(); print(*sys.modules, file=sys.stderr)"
    for words in (["status"], ["inbox"], ["--help"]):
        done = subprocess.run(
            [sys.executable, "-c", script, *words], env=node.env, capture_output=True, text=True
        )
        loaded = set(done.stderr.split())
        assert "argparse" in loaded
        assert not loaded & {"asyncio", "aiohttp", "mcp", "pydantic", "nacl"}


@given(st.text())
def test_no_text_keeps_a_control_code(text):
    assert all(c in "\n\t" or (c >= " " and not "\x7f" <= c <= "\x9f") for c in safe(text))
