"""Calls and memory as the history grows, and catching up after an absence.

Every stored message was really sent from one node to another, so a million take some minutes.
"""

import argparse
import tempfile
import time

import psutil

from tests.benchmarks.lean import flood, until_delivered
from tests.benchmarks.measure import median_ms, show
from tests.benchmarks.rivals import BODY, PAGE, SENDERS
from tests.support.nodes import Nodes, eventually

WAITING = 10_000
_AT_ONCE = 4000


def calls(near, far, alice, bob):
    """Nobody reads bob's mail but these calls, so nearly all of the history is also unread."""
    sent = alice.call("send_message", to_agent_name="bob:far", body=BODY)["message_id"]
    return {
        "`send_message`": lambda: alice.call("send_message", to_agent_name="carol", body=BODY),
        "`get_inbox`, empty": lambda: alice.call("get_inbox"),
        f"`get_inbox`, peek at {PAGE}": lambda: bob.call("get_inbox", since_event_id=1, limit=PAGE),
        "`get_inbox`, take one": lambda: bob.call("get_inbox", limit=1),
        "`get_delivery_status`": lambda: alice.call("get_delivery_status", message_id=sent),
        "`register_agent`": lambda: bob.call("register_agent", name="bob", team="shop"),
        "`list_agents`": lambda: bob.call("list_agents"),
        "`mesh log`, in the node": lambda: far.call("read_log"),
        "`mesh status`, in the node": near.status,
    }


def growth(nodes, sizes):
    near, far = nodes.mesh("near", "far")
    alice, bob = near.agent("alice"), far.agent("bob")
    senders = [near.agent(f"s{number}") for number in range(SENDERS)]
    near.agent("carol")
    near.sees("bob:far")
    rows, stored = {}, 0
    for size in sizes:
        while count := min(size - stored, _AT_ONCE):
            until_delivered(
                senders,
                flood(senders, count + -count % SENDERS, to_agent_name="bob:far", body=BODY),
            )
            stored += count
        time.sleep(1)
        for title, call in calls(near, far, alice, bob).items():
            rows.setdefault(title, [title]).append(f"{median_ms(call, 50):.2f} ms")
        for title, node in (("Sender", near), ("Recipient", far)):
            # The kernel may drop the pages of libraries, which would hide growth in the rest.
            memory = psutil.Process(node.status()["pid"]).memory_full_info()
            rows.setdefault(title, [f"{title}'s memory: resident, and its own"]).append(
                f"{memory.rss / 1e6:.0f}, {memory.uss / 1e6:.0f} MB"
            )
    return list(rows.values())


def catching_up(nodes, *, from_carrier):
    """Seconds from `mesh up` until the last message can be read."""
    a, c, _ = nodes.mesh("a", "c", "b")
    c.call("get_inbox", who="bob")
    a.sees("bob:c")
    c.down()
    alice = a.agent("alice")
    last = flood([alice], WAITING, to_agent_name="bob:c", body=BODY)[0]["message_id"]
    eventually(
        lambda: (
            alice.call("get_delivery_status", message_id=last)["statuses"][0]["status"] == "carried"
        )
    )
    alice.close()
    if from_carrier:
        a.down()
    began = time.perf_counter()
    c.up()
    eventually(
        lambda: c.call("get_inbox", who="bob", since_event_id=WAITING - 1, wait_s=30)["messages"]
    )
    return time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=1_000_000, help="the largest history")
    sizes = [100, 10_000, parser.parse_args().messages]
    rows = []
    for source, from_carrier in (("The sender", False), ("A carrier", True)):
        with tempfile.TemporaryDirectory() as folder, Nodes(folder) as nodes:
            rows.append([source, f"{catching_up(nodes, from_carrier=from_carrier):.1f} s"])
    show(
        f"From `mesh up` to holding {WAITING:,} waiting messages", ["They come from", "Time"], rows
    )
    with tempfile.TemporaryDirectory() as folder, Nodes(folder) as nodes:
        show(
            "Medians over stdio",
            ["Messages stored", *(f"{size:,}" for size in sizes)],
            growth(nodes, sizes),
        )


if __name__ == "__main__":
    main()
