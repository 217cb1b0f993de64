"""What the tests of keys and membership ask of a node again and again."""

import shutil
import subprocess

from mesh.crypto import SigningKey
from tests.support.nodes import MESH, TEAM, eventually


def peers(node):
    """Each other member's name, and whether it is online."""
    return {peer["name"]: peer["online"] for peer in node.call("list_peers")["peers"]}


def links(node, *names):
    """Wait until exactly these are the other members, and all are online."""
    eventually(lambda: peers(node) == dict.fromkeys(names, True))


def problem(node, code):
    """Wait for a problem in the node's status, and return its message."""
    return eventually(lambda: problems(node).get(code))


def problems(node):
    return {each["code"]: each["message"] for each in node.status()["problems"]}


def scopes(node):
    """Each team's name in lower case, and whether it is shared."""
    return {team["name"].lower(): team["shared"] for team in node.call("summarise_teams")["teams"]}


def join(node, admin, *options):
    code = admin.call("create_invite")["code"]
    return node.run("join", code, "--address", admin.address, *options)


def add_absent(admin, name):
    """Admit a device that never comes on, and return its key."""
    return admin.call("add_peer", key=SigningKey.generate().public.text, name=name)["key"]


def register(node, name):
    return node.call("register_agent", who=name, name=name)["agent_id"]


def send(node, sender, to, body):
    node.sees(to)
    return node.call("send_message", who=sender, to_agent_name=to, body=body)["message_id"]


def delivery(node, sender, message_id):
    return node.call("get_delivery_status", who=sender, message_id=message_id)["statuses"][0]


def bodies(node, name):
    """All of an agent's mail, without marking it read."""
    return [each["body"] for each in node.call("get_inbox", who=name, since_event_id=0)["messages"]]


def exchange_mail(one, other):
    """Mail gets from an agent on each node to one on the other."""
    for node in (one, other):
        register(node, "probe")
    for sender, recipient in ((one, other), (other, one)):
        sent = send(sender, "probe", f"probe:{recipient.status()['device']}", "hello")
        eventually(lambda: delivery(sender, "probe", sent)["status"] == "delivered")  # noqa: B023


def copy_home(source, destination):
    """As `cp -a`, of a node that is not running."""
    shutil.copytree(source, destination, ignore=shutil.ignore_patterns("*.sock"))


def begin(node, *words):
    """Start a command that waits for someone else."""
    return subprocess.Popen(
        [MESH, *words],
        env=node.env,
        cwd=node.user_home / TEAM,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def first_knock(admin):
    return eventually(lambda: admin.status()["pending"])[0]
