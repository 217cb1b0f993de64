"""A mesh of 50 real nodes against one of 3: news of an agent, and the bytes of a direct message.

    python -m tests.benchmarks.scale [NODES]

It runs in network namespaces, so it needs root on Linux, and about 100 MB for each node. Beyond
32 nodes, raise the kernel's net.ipv4.neigh.default.gc_thresh2 and gc_thresh3 to NODES squared.
"""

import sys
import tempfile
import time
from statistics import median

from mesh import limits
from tests.network import mail
from tests.support.netns import Lab, admit, all_online, found_mesh
from tests.support.nodes import Nodes, eventually

WINDOW_S = 8
WINDOW_PAIRS = 3
MESSAGES = 160
NEW_AGENTS = 5


def message_bytes(lab, sender, recipient):
    """What the whole network carries for one message and its receipts, beyond its idle traffic."""
    mail.assert_mail_flows(sender, recipient)
    time.sleep(limits.ANNOUNCE_SHORTCUT_S + WINDOW_S)  # until no news of links is still to come
    windows = [two_windows(lab, sender, recipient) for _ in range(WINDOW_PAIRS)]
    return tuple(map(median, zip(*windows, strict=True)))


def two_windows(lab, sender, recipient):
    """An idle one and a busy one."""
    start = lab.sent_bytes()
    time.sleep(WINDOW_S)
    middle = lab.sent_bytes()
    began = time.monotonic()
    for number in range(1, MESSAGES + 1):
        mail.send(sender, recipient, "x" * 200)
        assert mail.received(recipient)
        time.sleep(max(0, began + WINDOW_S * number / MESSAGES - time.monotonic()))
    busy, took_s = lab.sent_bytes() - middle, time.monotonic() - began
    idle_per_s = (middle - start) / WINDOW_S
    return (busy - idle_per_s * took_s) / MESSAGES, idle_per_s


def listing_s(mesh, number):
    """From an agent's registration until a pass over all nodes has seen it on each."""
    node, name = mesh[number * 7 % len(mesh)], f"new{number}"
    began = time.monotonic()
    node.call("get_inbox", who=name)
    for other in mesh:
        eventually(lambda: f"{name}:{node.name}" in other.addresses(), every_s=0.005)  # noqa: B023
    return time.monotonic() - began


def report(lab, mesh):
    each, idle_per_s = message_bytes(lab, mesh[1], mesh[-1])
    times = [listing_s(mesh, len(mesh) + number) for number in range(NEW_AGENTS)]
    print(
        f"{len(mesh)} nodes: a new agent is listed everywhere in {median(times) * 1000:.0f} ms "
        f"(worst of {NEW_AGENTS}: {max(times) * 1000:.0f}); a message of 200 bytes costs "
        f"{each:,.0f} bytes, over {idle_per_s / len(mesh):,.0f} a second from each idle node",
        flush=True,
    )
    return each


def main(size):
    with tempfile.TemporaryDirectory() as folder, Lab() as lab, Nodes(folder) as nodes:
        lan = lab.lan()
        mesh = [lan.node(nodes, f"n{number}") for number in range(size)]
        found_mesh(*mesh[:3])
        mail.introduce(*mesh[:3])
        small = report(lab, mesh[:3])

        admit(mesh[0], *mesh[3:])
        all_online(*mesh)
        mail.introduce(*mesh)
        print(f"A message costs {report(lab, mesh) / small:.2f} times as much as with 3 nodes")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 50)
