"""Mail through every door, with bodies small and large, and with few and many agents."""

import json
import tempfile
from functools import partial

from mcp_node.limits import MAX_BODY_BYTES
from tests.benchmarks.lean import Connection, over_http
from tests.benchmarks.measure import Stopwatch, median_ms, show
from tests.support.nodes import Nodes, eventually

BODIES = (20, 2_000, 20_000, MAX_BODY_BYTES)
AGENTS = (1, 20, 200)
ROUTES = ("GET /health", "GET /api/agents", "DELETE /api/agents/ID")


class OverRest:
    def __init__(self, node, name):
        node.call("get_inbox", who=name)
        self._name = name
        self._connection = Connection(node.status()["mcp_url"], node.token)

    def call(self, tool, to_agent_name=None, body=None):
        if tool == "send_message":
            message = {"from": {"team": "shop", "name": self._name}, "to": {"name": to_agent_name}}
            self._connection.request(
                "POST", "/api/send", json.dumps(message | {"body": body}).encode()
            )
        else:
            self._connection.request("GET", f"/api/inbox?team=shop&name={self._name}")
        return json.loads(self._connection.response())


class OverCli:
    def __init__(self, node, name):
        self._node, self._who = node, ("--as", name, "--team", "shop")
        self.call("get_inbox")

    def call(self, tool, **arguments):
        return self._node.run("call", tool, "-", *self._who, stdin=json.dumps(arguments))


def doors(node):
    return {
        "stdio": node.agent("stdio"),
        "http": over_http(node, "http"),
        "rest": OverRest(node, "rest"),
        "cli": OverCli(node, "cli"),
    }


def send_and_read(client, name, body):
    client.call("send_message", to_agent_name=name, body=body)
    (message,) = client.call("get_inbox")["messages"]
    while offset := message.get("next_offset"):
        (message,) = client.call("get_inbox", message_id=message["id"], offset=offset)["messages"]


def cell(action, door="stdio"):
    return f"{median_ms(action, 7 if door == 'cli' else 40):.2f}"


def by_body(clients):
    for size in BODIES:
        body = ("é" + "x" * 18) * (size // 20)
        times = [cell(partial(send_and_read, clients[door], door, body), door) for door in clients]
        yield [f"{size:,} bytes", *times]


def other_routes(node):
    """The REST routes that neither send nor read."""
    connection, watch = Connection(node.status()["mcp_url"], node.token), Stopwatch()

    def ask(method, path):
        connection.request(method, path)
        return connection.response()

    for _ in range(40):
        agent_id = node.call("register_agent", who="guest", name="guest")["agent_id"]
        for route in ROUTES:
            watch(route, partial(ask, *route.replace("ID", agent_id).split()))
    return [[f"`{route}`", watch.median_ms(route)] for route in ROUTES]


def with_agents(count, near, far):
    team = f"of{count}"
    alice = near.agent("alice", team)
    for number in range(count):
        far.call("get_inbox", who=f"agent{number}", team=team)
    eventually(lambda: len(near.call("list_agents", team=team)["agents"]) > count)
    return [
        count,
        cell(partial(alice.call, "send_message", to_agent_name="agent0:far", body="x" * 200)),
        cell(partial(alice.call, "broadcast", body="x" * 200)),
        cell(partial(alice.call, "list_agents")),
    ]


def main():
    with tempfile.TemporaryDirectory() as folder, Nodes(folder) as nodes:
        near, far = nodes.mesh("near", "far")
        clients = doors(near)
        show("Send, then read it whole, median ms", ["Body", *clients], list(by_body(clients)))
        show("The other REST routes, median ms", ["Route", "ms"], other_routes(near))
        headings = ["Agents on the other device", "`send_message`", "`broadcast`", "`list_agents`"]
        show("Over stdio, median ms", headings, [with_agents(count, near, far) for count in AGENTS])


if __name__ == "__main__":
    main()
