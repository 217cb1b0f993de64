"""Agents on five real nodes ask for one thing at the same instant. For a long run:

python -m tests.mcp_node.work.races 1000
"""

import sys
import tempfile
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from random import Random

from mesh.errors import MeshError
from tests.mcp_node.work.support import Worker, acquainted
from tests.support.nodes import TEAM, Nodes

PATTERNS = ["path:src/**", "path:src/api/*.py", "path:**/orders.py", "path:src/a*/o*", "path:src"]


def race(pool, workers, ask):
    """Has all ask at the same instant, and returns the one winner."""
    start = threading.Barrier(len(workers))

    def attempt(worker):
        start.wait()
        try:
            return ask(worker)
        except MeshError as refusal:
            return refusal.as_json()

    outcomes = dict(zip(workers, pool.map(attempt, workers), strict=True))
    [winner] = [worker for worker, outcome in outcomes.items() if "error" not in outcome]
    assert outcomes.pop(winner)["strength"] == "firm"
    for refusal in outcomes.values():
        assert (refusal["error"], refusal["holders"]) == ("conflict", [winner.address])
    return winner


def run(nodes, rounds):
    """Half the rounds are for a task, and half for leases. Returns each agent's wins."""
    laptops = nodes.mesh(*"abcde")
    # Two of the agents share a device, which settles that race by the same rules.
    workers = acquainted(*(Worker(n, f"w{i}", TEAM) for i, n in enumerate([*laptops, laptops[0]])))
    random, winners = Random(5), Counter()
    with ThreadPoolExecutor(len(workers)) as pool:
        for _ in range(rounds // 100):
            tasks = [random.choice(workers).task() for _ in range(50)]
            for worker in workers:
                worker.sees_all(tasks)
            for task in tasks:
                winner = race(pool, workers, lambda w, task=task: w.claim_task(task_id=task))
                winner.complete_task(task_id=task)
                wants = {worker: random.choice(PATTERNS) for worker in workers}
                holder = race(pool, workers, lambda w, wants=wants: w.reserve(wants[w]))
                holder.release_resources()
                winners.update([winner.address, holder.address])
    assert [worker.state("conflicts") for worker in workers] == [[]] * len(workers)
    return winners


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Nodes(folder) as started:
        print(f"one winner in every round: {dict(run(started, int(sys.argv[1])))}")
