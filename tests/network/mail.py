"""Mail between test nodes. Each node has one agent, named as its device is."""

from tests.support.nodes import eventually


def introduce(*nodes):
    """Registers each node's agent, and waits until all are listed everywhere."""
    for node in nodes:
        node.call("get_inbox", who=node.name)
    for node in nodes:
        node.sees(*map(address, nodes))


def address(node):
    return f"{node.name}:{node.name}"


def send(sender, recipient, body):
    sent = sender.call("send_message", who=sender.name, to_agent_name=address(recipient), body=body)
    return sent["message_id"]


def received(node, wait_s=90):
    inbox = node.call("get_inbox", who=node.name, wait_s=wait_s)
    return [message["body"] for message in inbox["messages"]]


def status(sender, message_id):
    [copy] = sender.call("get_delivery_status", who=sender.name, message_id=message_id)["statuses"]
    return copy["status"]


def assert_mail_flows(one, other):
    for sender, recipient in ((one, other), (other, one)):
        message_id = send(sender, recipient, f"from {sender.name}")
        assert received(recipient) == [f"from {sender.name}"]
        eventually(lambda: status(sender, message_id) == "read")  # noqa: B023
