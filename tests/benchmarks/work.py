"""Leases among five devices, and reading a long-used board: `python -m tests.benchmarks.work`.

Each figure is a whole MCP call over stdio. All five nodes share this machine's cores.
"""

import json
import statistics
import tempfile
import time
from pathlib import Path

from tests.support.nodes import Nodes, eventually

ROUNDS = 300


def timed(client, tool, **arguments):
    started = time.perf_counter()
    result = client.call(tool, **arguments)
    return (time.perf_counter() - started) * 1000, result


def report(label, times):
    cuts = statistics.quantiles(times, n=100)
    print(f"{label:52} p50 {cuts[49]:5.2f} ms   p99 {cuts[98]:6.2f} ms", flush=True)


def leases(label, client, strength):
    times = []
    for n in range(ROUNDS):
        took, lease = timed(client, "reserve_resources", resources=[f"path:src/part{n}/**"])
        assert lease["strength"] == strength, lease
        times.append(took)
        client.call("release_resources")
        time.sleep(0.01)  # on separate laptops, the others' gossip would not delay the next call
    report(label, times)


def board(nodes, name, finished):
    """A device with that many finished tasks, and 20 open ones."""
    node = nodes.start(name)
    node.run("init", name, "--yes")
    client = node.agent("worker")
    for n in range(finished + 20):
        task_id = client.call("create_task", title=f"Task {n}")["task_id"]
        if n < finished:
            client.call("claim_task", task_id=task_id)
            client.call("complete_task", task_id=task_id, summary="Done")
    return client


def main():
    with tempfile.TemporaryDirectory() as folder, Nodes(Path(folder)) as nodes:
        first, *others = nodes.mesh(*"abcde")
        client = first.agent("agent")
        for node in others:
            node.call("list_agents", who="agent")
        first.sees(*(f"agent:{node.name}" for node in others))
        leases("a lease among five devices", client, "firm")
        others[-1].down()
        eventually(lambda: first.status()["peers_online"] == len(others) - 1)
        leases("the same, with one known to be away", client, "provisional")

    with tempfile.TemporaryDirectory() as folder, Nodes(Path(folder)) as nodes:
        boards = {count: board(nodes, f"n{count}", count) for count in (100, 10_000)}
        rounds = [[timed(c, "get_project_state") for c in boards.values()] for _ in range(ROUNDS)]
        medians = []
        for count, calls in zip(boards, zip(*rounds, strict=True), strict=True):
            times, size = [took for took, _ in calls], len(json.dumps(calls[-1][1]))
            report(f"get_project_state, {count} finished ({size} bytes)", times)
            medians.append(statistics.median(times))
        print(f"from 100 to 10,000 finished tasks: {medians[1] / medians[0]:.2f}x")


if __name__ == "__main__":
    main()
