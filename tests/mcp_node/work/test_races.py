import threading
from concurrent.futures import ThreadPoolExecutor
from random import Random

from mesh.errors import MeshError
from tests.mcp_node.work.support import Worker, acquainted
from tests.support.nodes import TEAM

ROUNDS = 1000
PATTERNS = ["path:src/**", "path:src/api/*.py", "path:**/orders.py", "path:src/a*/o*", "path:src"]


def race(pool, workers, ask):
    """Has all ask at the same instant, and returns the one winner."""
    start = threading.Barrier(len(workers))

    def run(worker):
        start.wait()
        try:
            return ask(worker)
        except MeshError as refusal:
            return refusal.as_json()

    outcomes = dict(zip(workers, pool.map(run, workers), strict=True))
    [winner] = [worker for worker, outcome in outcomes.items() if "error" not in outcome]
    assert outcomes.pop(winner)["strength"] == "firm"
    for refusal in outcomes.values():
        assert (refusal["error"], refusal["holders"]) == ("conflict", [winner.address])
    return winner


def test_each_race_among_five_devices_has_exactly_one_winner(nodes):
    laptops = nodes.mesh(*"abcde")
    # Two of the agents share a device, which settles that race by the same rules.
    workers = acquainted(*(Worker(n, f"w{i}", TEAM) for i, n in enumerate([*laptops, laptops[0]])))
    random, winners = Random(5), set()
    with ThreadPoolExecutor(len(workers)) as pool:
        for _ in range(ROUNDS // 100):
            tasks = [random.choice(workers).task() for _ in range(50)]
            for worker in workers:
                worker.sees_all(tasks)
            for task in tasks:
                winner = race(pool, workers, lambda w, task=task: w.claim_task(task_id=task))
                winner.complete_task(task_id=task)
                wants = {worker: random.choice(PATTERNS) for worker in workers}
                holder = race(pool, workers, lambda w, wants=wants: w.reserve(wants[w]))
                holder.release_resources()
                winners |= {winner, holder}
    assert len(winners) > 1
    assert [worker.state("conflicts") for worker in workers] == [[]] * len(workers)
