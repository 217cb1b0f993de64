from dataclasses import dataclass

import pytest

from tests.support.clients import StdioClient
from tests.support.nodes import Node, eventually


@dataclass
class Pair:
    """alice on `near` and bob on `far`, which may be one node."""

    near: Node
    far: Node
    alice: StdioClient
    bob: StdioClient

    @property
    def to_bob(self):
        return f"bob:{self.far.name}"

    def send(self, body="hello", **options):
        sent = self.alice.call("send_message", to_agent_name=self.to_bob, body=body, **options)
        return sent["message_id"]

    def status(self, message_id):
        return self.alice.call("get_delivery_status", message_id=message_id)["statuses"][0][
            "status"
        ]

    def reaches(self, message_id, status):
        eventually(lambda: self.status(message_id) == status)


def _pair(near, far):
    pair = Pair(near, far, near.agent("alice"), far.agent("bob", role="reviewer"))
    near.sees(pair.to_bob)
    far.sees(f"alice:{near.name}")
    return pair


@pytest.fixture
def apart(nodes):
    return _pair(*nodes.mesh("a", "b"))


@pytest.fixture
def together(node):
    return _pair(node, node)


@pytest.fixture(params=["together", "apart"])
def pair(request):
    return request.getfixturevalue(request.param)
