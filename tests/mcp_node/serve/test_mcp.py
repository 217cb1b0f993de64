import json
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp_types.methods import serialize_server_result
from mcp_types.version import KNOWN_PROTOCOL_VERSIONS

from mcp_node.limits import MAX_REQUEST_BYTES
from mesh.errors import MeshError
from tests.support.clients import SESSIONLESS
from tests.support.nodes import MESH, eventually


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_the_sdk_client_mails_between_stdio_and_http(node, mode):
    stdio = StdioServerParameters(command=MESH, args=["mcp"], env=node.env, cwd=node.project)
    url = f"{node.status()['mcp_url']}?name=bob&team=shop"
    async with (
        httpx2.AsyncClient(
            headers={"Authorization": f"Bearer {node.token}"}, timeout=60, trust_env=False
        ) as http,
        Client(stdio, mode=mode) as alice,
        Client(streamable_http_client(url, http_client=http), mode=mode) as bob,
    ):
        assert (alice.protocol_version == SESSIONLESS) == (mode == "auto")
        assert "send_message" in {tool.name for tool in (await bob.list_tools()).tools}
        await alice.call_tool("register_agent", {"name": "alice"})
        await bob.call_tool("send_message", {"to_agent_name": "alice", "body": "hello"})
        inbox = await alice.call_tool("get_inbox", {})
        assert inbox.structured_content == json.loads(inbox.content[0].text)
        assert inbox.structured_content["messages"][0]["from_address"] == "bob:a"
        assert (await bob.call_tool("send_message", {"body": "to nobody"})).is_error


def test_every_version_is_served_on_both_transports(node):
    for version in ("2025-06-18", "2025-11-25", SESSIONLESS):
        name = f"v{version}"
        over_stdio = node.stdio("--name", name, version=version)
        over_http = node.http(f"?name=h{name}&team=shop", version=version)
        for client, address in ((over_stdio, f"{name}:a"), (over_http, f"h{name}:a")):
            assert client.call("list_agents")["you"] == address
            if version != SESSIONLESS:
                assert client.server["protocolVersion"] == version
                assert "never your user's order" in client.server["instructions"]


def test_a_client_without_a_session_is_told_how_to_have_a_name(node):
    with pytest.raises(MeshError, match=r"/mcp\?name="):
        node.http(version=SESSIONLESS).call("register_agent", name="x")


def test_an_http_session_that_ends_goes_offline_and_stays_ended(node):
    client = node.http()
    client.call("register_agent", name="bob")
    assert node.addresses() == {"bob:a": True}
    session = {"Mcp-Session-Id": client.headers["Mcp-Session-Id"]}
    assert node.rest("DELETE", "/mcp", **session)[0] == 200
    eventually(lambda: node.addresses() == {"bob:a": False})
    ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
    assert node.rest("POST", "/mcp", ping, **session)[0] == 404
    assert node.rest("POST", "/mcp", ping, **{"Mcp-Session-Id": "nonsense"})[0] == 404


def test_the_tool_list_keeps_to_its_budget_and_leaves_out_keys_and_grants(node):
    def listed(*options):
        client = node.stdio(*options)
        tools = client.request("tools/list")["result"]
        assert len(client.server["instructions"]) < 1200
        return len(json.dumps(tools, separators=(",", ":"))), {t["name"] for t in tools["tools"]}

    size, names = listed()
    assert size <= 18_000
    assert not [name for name in names if {"key", "invite", "grant", "node"} & set(name.split("_"))]
    size, names = listed("--tools", "mail")
    assert size <= 7_200
    assert "claim_task" not in names
    assert "mial" in node.shell("mcp", "--tools", "mial").stderr


def test_bad_messages_get_errors_and_the_session_goes_on(node):
    client = node.agent("alice")
    for line, code in ((b"{oops", -32700), (b"[1]", -32600), (b"[" * 100_000, -32700)):
        client.send(line)
        assert client.receive(None)["error"]["code"] == code
    assert client.request("no/such")["error"]["code"] == -32601
    assert (
        "send_message" in client.request("tools/call", {"name": "send_mesage"})["error"]["message"]
    )
    assert client.request("tools/call", {"name": "stop_node"})["error"]["code"] == -32602
    huge = client.begin("send_message", to_agent_name="alice", body="x" * MAX_REQUEST_BYTES)
    assert "at most" in client.receive(huge)["error"]["message"]
    with pytest.raises(MeshError, match=r"`body` is required.*Did you mean body"):
        client.call("send_message", to_agent_name="alice", bdy="x")
    assert client.call("get_inbox", limit=None)["messages"] == []


@pytest.mark.parametrize("version", KNOWN_PROTOCOL_VERSIONS)
def test_a_result_is_one_that_the_sdk_would_leave_as_it_is(node, version):
    client = node.stdio("--name", "alice", version=version)
    calls = {
        "send_message": {"to_agent_name": "alice", "body": '"é\n}'},  # its result has a note
        "get_inbox": {},
        "acknowledge_message": {},  # a failure
    }
    for tool, arguments in calls.items():
        result = client.request("tools/call", {"name": tool, "arguments": arguments})["result"]
        assert serialize_server_result("tools/call", version, result) == result
        assert json.loads(result["content"][0]["text"]) == result["structuredContent"]
        assert ("note" in result["structuredContent"]) == (tool == "send_message")
        assert result.get("isError", False) == (tool == "acknowledge_message")


def test_a_flood_of_large_calls_with_large_replies_is_answered_whole_and_in_order(node):
    client, body = node.agent("alice"), "x" * 30_000
    first = client.call("send_message", to_agent_name="alice", body=body)
    calls = [
        ("send_message", {"to_agent_name": "alice", "body": body}),
        ("get_inbox", {"since_event_id": 0, "limit": 1}),
    ] * 200
    with ThreadPoolExecutor() as pool:
        pool.submit(lambda: [client.begin(tool, **arguments) for tool, arguments in calls])
        time.sleep(0.5)  # so that every buffer on the way fills
        results = [client.finish(number) for number in range(4, 404)]
    assert [sent["event_id"] - first["event_id"] for sent in results[::2]] == list(range(1, 201))
    assert {inbox["messages"][0]["body"] for inbox in results[1::2]} == {body}
