"""Mail from a person at a node, and how its wake went."""

from tests.support.nodes import eventually


def send(node, to, body="hello", who="pat", **more):
    return node.call("send_message", who=who, to_agent_name=to, body=body, **more)["message_id"]


def delivery(node, message_id, who="pat"):
    [status] = node.call("get_delivery_status", who=who, message_id=message_id)["statuses"]
    return status


def reaches(node, message_id, wake_status, because="", who="pat"):
    """Waits until the sender sees this `wake_status`, with these words in its reason."""

    def reached():
        status = delivery(node, message_id, who)
        assert status["wake_status"] == wake_status
        assert because in (status["reason"] or "")
        return status

    return eventually(reached)
