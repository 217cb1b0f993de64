"""The main job: two devices on a LAN and a routed one work as one mesh, with no hub."""

import asyncio
import secrets

import pytest
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared._httpx_utils import create_mcp_http_client

from tests.network import mail
from tests.support.netns import all_online, found_mesh
from tests.support.nodes import MESH, TEAM, eventually

pytestmark = pytest.mark.netns


@pytest.fixture
def trio(lab, lan, nodes):
    """a and b join by mDNS. c is behind a router, has no multicast, and joins by key."""
    a, b, c = lan.node(nodes, "a"), lan.node(nodes, "b"), lab.lan().node(nodes, "c")
    c.host.block_multicast()
    found_mesh(a, b)
    a.run("peer", "add", c.run("key", "show")["key"], "--name", "c", "--yes")
    c.run("join", "--mesh", a.status()["mesh"]["id"], "--address", a.host.ip)
    all_online(a, b, c)
    return a, b, c


def over_stdio(node):
    program, *arguments = *node.prefix, MESH, "mcp", "--name", "alice", "--team", TEAM
    return stdio_client(StdioServerParameters(command=program, args=arguments, env=node.env))


def over_http(node):
    http = create_mcp_http_client(headers={"Authorization": f"Bearer {node.token}"})
    url = f"{node.status()['mcp_url']}?name=alice&team={TEAM}"
    return streamable_http_client(url, http_client=http)


async def ask_bob(transport, bob):
    async with Client(transport) as client:

        async def call(tool, **arguments):
            result = await client.call_tool(tool, arguments)
            assert not result.is_error, result
            return result.structured_content

        sent = await call("send_message", to_agent_name="bob:b", body="Is the schema final?")

        [question] = bob.call("get_inbox", wait_s=45)["messages"]
        assert (question["from_address"], question["body"]) == ("alice:a", "Is the schema final?")
        bob.call("send_message", reply_to=question["id"], body="It is.")

        [reply] = (await call("get_inbox", wait_s=45))["messages"]
        assert (reply["from_address"], reply["body"]) == ("bob:b", "It is.")
        assert reply["reply_to"] == sent["message_id"]


def test_all_list_the_same_agents_and_the_sdks_client_gets_a_reply(trio):
    a, b, c = trio
    bob = b.agent("bob")
    c.agent("carol")
    a.sees("bob:b")
    for transport in (over_stdio, over_http):
        a.host.inside(lambda: asyncio.run(ask_bob(transport(a), bob)))  # noqa: B023

    def listed(node):
        return sorted((each["address"], each["agent_id"]) for each in node.run("agents")["agents"])

    eventually(lambda: listed(a) == listed(b) == listed(c))
    assert [address for address, _ in listed(c)] == ["alice:a", "bob:b", "carol:c"]


def holds(node, text):
    files = (path for path in node.user_home.rglob("*") if path.is_file())
    return any(text.encode() in path.read_bytes() for path in files)


def test_mail_for_a_device_that_is_away_is_carried_unread_and_arrives_once(trio, lan):
    a, b, c = trio
    secret = secrets.token_hex(16)
    mail.introduce(a, b, c)
    c.down()
    # Both a's and b's traffic crosses this LAN, to each other and to the router.
    with lan.capture() as packets:
        message_id = mail.send(a, c, secret)
        eventually(lambda: mail.status(a, message_id) == "carried")
        a.down()
        assert not holds(b, secret)

        c.up()
        assert mail.received(c) == [secret]
        captured = packets()

    assert bytes(map(int, c.host.ip.split("."))) in captured
    assert secret.encode() not in captured
    assert (holds(a, secret), holds(b, secret), holds(c, secret)) == (True, False, True)

    # The sender returns with its own copy, which must not arrive as well.
    a.up()
    eventually(lambda: mail.status(a, message_id) == "read")
    mail.send(a, c, "the next")
    assert mail.received(c) == ["the next"]
