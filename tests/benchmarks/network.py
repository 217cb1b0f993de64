"""What the network costs: when idle, on a return, on a reconnect, and over a slow link.

    python -m tests.benchmarks.network

It runs real nodes with default settings in network namespaces, so it needs root on Linux.
"""

import tempfile
import time
from statistics import median

import psutil

from tests.network import mail
from tests.support.netns import Lab, all_online, found_mesh
from tests.support.nodes import Nodes, eventually

IDLE_S = 30
WAITING_MESSAGES = 10_000
DELAY_MS = 50


def idle(lab, nodes):
    lan = lab.lan()
    mesh = [lan.node(nodes, f"n{number}") for number in range(10)]
    found_mesh(*mesh)
    mail.introduce(*mesh)
    processes = [psutil.Process(node.status()["pid"]) for node in mesh]
    time.sleep(5)

    before, sent = [sum(each.cpu_times()[:2]) for each in processes], lab.sent_bytes()
    time.sleep(IDLE_S)
    after, sent = [sum(each.cpu_times()[:2]) for each in processes], lab.sent_bytes() - sent
    shares = [(end - start) / IDLE_S for start, end in zip(before, after, strict=True)]
    print(
        f"Idle in a mesh of ten: {median(shares):.2%} of a core (worst {max(shares):.2%}), "
        f"and {sent / IDLE_S / len(mesh):,.0f} bytes a second from each node"
    )


def returning(lab, nodes):
    lan = lab.lan()
    a, _, c = mesh = [lan.node(nodes, name) for name in "abc"]
    found_mesh(*mesh)
    mail.introduce(*mesh)
    print(f"Restarting with no history: {restart_bytes(c, mesh):,.0f} bytes a peer")

    sender = a.agent("sender")
    c.down()
    for number in range(WAITING_MESSAGES):
        last = sender.call("send_message", to_agent_name="c:c", body=f"{number:<200}")["message_id"]

    def status():
        return sender.call("get_delivery_status", message_id=last)["statuses"][0]["status"]

    eventually(lambda: status() == "carried")
    began = time.monotonic()
    c.up()
    eventually(lambda: status() == "delivered")
    print(f"Starting to {WAITING_MESSAGES:,} waiting messages: {time.monotonic() - began:.1f} s")

    time.sleep(5)
    print(f"Restarting with that history: {restart_bytes(c, mesh):,.0f} bytes a peer")


def restart_bytes(node, mesh):
    """A node's traffic both ways, mDNS too, from its start until two seconds after it is linked."""
    node.down()
    time.sleep(1)
    before = node.host.traffic()
    node.up()
    all_online(*mesh)
    time.sleep(2)
    return (node.host.traffic() - before) / (len(mesh) - 1)


def slow_link(lab, nodes):
    lan = lab.lan()
    a, b = lan.node(nodes, "a"), lan.node(nodes, "b")
    b.host.delay(DELAY_MS)
    found_mesh(a, b)
    alice, bob = a.agent("alice"), b.agent("bob")
    a.sees("bob:b")
    b.sees("alice:a")

    messages, leases = [], []
    for number in range(20):
        waiting = bob.begin("get_inbox", wait_s=30)
        time.sleep(0.1)
        began = time.perf_counter()
        alice.call("send_message", to_agent_name="bob:b", body="ping")
        assert bob.finish(waiting)["messages"]
        messages.append(time.perf_counter() - began)

        began = time.perf_counter()
        lease = alice.call("reserve_resources", resources=[f"component:c{number}"])
        leases.append(time.perf_counter() - began)
        assert lease["strength"] == "firm"
    print(
        f"With {DELAY_MS} ms each way: a message takes {median(messages) * 1000:.0f} ms "
        f"and a lease {median(leases) * 1000:.0f} ms (medians of {len(messages)})"
    )


def main():
    for measure in (idle, returning, slow_link):
        with tempfile.TemporaryDirectory() as folder, Lab() as lab, Nodes(folder) as nodes:
            measure(lab, nodes)


if __name__ == "__main__":
    main()
