import asyncio
from urllib.parse import urlsplit

from tests.support.clients import rest

ROUTES = [
    ("POST", "/mcp?name=intruder"),
    ("GET", "/mcp"),
    ("DELETE", "/mcp"),
    ("POST", "/api/send"),
    ("GET", "/api/inbox?team=shop&name=bob"),
    ("GET", "/api/agents?team=shop"),
    ("DELETE", "/api/agents/x"),
]
CALL = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "list_agents"}}


async def test_a_caller_that_seems_local_gets_nothing_without_the_token(node):
    node.agent("bob")
    port = urlsplit(node.status()["mcp_url"]).port

    async def pipe(reader, writer):
        while data := await reader.read(65536):
            writer.write(data)
        writer.close()

    async def forward(reader, writer):
        node_reader, node_writer = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(pipe(reader, node_writer), pipe(node_reader, writer))

    async with await asyncio.start_server(forward, "127.0.0.1", 0) as forwarder:
        base = f"http://127.0.0.1:{forwarder.sockets[0].getsockname()[1]}"
        for method, path in ROUTES:
            for headers in ({}, {"Authorization": "Bearer"}, {"Authorization": "Bearer wröng"}):
                status, body = await asyncio.to_thread(rest, method, base + path, CALL, headers)
                assert (status, body["error"]) == (401, "unauthorized")
        status, health = await asyncio.to_thread(rest, "GET", f"{base}/health", None, {})
    assert (status, set(health)) == (200, {"ok", "version", "uptime_seconds"})
    assert set(node.addresses()) == {"bob:a"}


def test_a_foreign_host_or_origin_is_refused_even_with_the_token(node):
    for headers in ({"Origin": "https://example.org"}, {"Origin": "null"}, {"Host": "example.org"}):
        assert node.rest("GET", "/api/agents", **headers)[0] == 403
    assert node.rest("GET", "/api/agents", Origin="http://localhost:3000")[0] == 200


def test_scripts_send_read_list_and_delete(node):
    alice, bob = node.agent("alice"), node.agent("bob")
    bob_id = bob.registered["agent_id"]

    def send(sender, to, **more):
        message = {"from": {"team": "shop", "name": sender}, "to": to, "body": "hi", **more}
        status, result = node.rest("POST", "/api/send", message)
        return status, result.get("error") or result["recipients"]

    assert send("alice", {"name": "bob"}, subject="s") == (200, [bob_id])
    assert send("alice", {"agent_id": bob_id}) == (200, [bob_id])
    assert send("nobody", {"name": "bob"}) == (404, "unknown_sender")
    assert send("alice", {"name": "nobody"}) == (404, "unknown_recipient")
    assert send("alice", {"name": "bob"}, body="x" * 300_000) == (413, "too_large")
    assert node.rest("POST", "/api/send", b"{")[1]["error"] == "invalid_request"

    for query, count in (("&since_event_id=0", 2), ("", 2), ("", 0)):
        assert (
            len(node.rest("GET", f"/api/inbox?team=shop&name=bob{query}")[1]["messages"]) == count
        )
    assert node.rest("GET", "/api/inbox?team=shop&name=x")[1]["error"] == "unknown_owner"
    assert len(node.rest("GET", "/api/agents?team=shop")[1]["agents"]) == 2
    assert alice.call("list_agents")["you"] == "alice:a"

    deleted = {"deleted": True, "agent_id": bob_id, "team": "shop", "name": "bob"}
    assert node.rest("DELETE", f"/api/agents/{bob_id}") == (200, deleted)
    assert node.rest("DELETE", f"/api/agents/{bob_id}")[0] == 404
