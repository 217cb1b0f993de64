import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.mcp_node.work.support import Worker, clone, git, repository
from tests.support.nodes import eventually

EXAMPLE = Path(__file__).parents[3] / "examples/contract.py"
NO_WAKE = "the sender asked for no wake"


def test_plans_report_shared_resources_and_contracts(pair):
    ann, bob = pair
    contract = "GET /orders\nreturns [{id, total}]"
    first = ann.publish_plan(summary="API", resources=["path:api/**"], contracts=[contract])
    assert first["overlaps"] == []
    eventually(lambda: bob.state("plans"))

    [overlap] = bob.publish_plan(summary="Page", contracts=[{"name": "get /orders"}])["overlaps"]
    assert (overlap["author"], overlap["resources"]) == ("ann:a", [])
    assert overlap["contracts"] == [{"name": "GET /orders", "definition": "returns [{id, total}]"}]
    ann.is_told("bob:b", "contract")
    assert ann.state("conflicts") == [], "to share a contract is not to collide"

    for _ in range(2):
        again = bob.publish_plan(summary="Page", resources=["path:api/orders.py", "path:web/**"])
        assert again["overlaps"][0]["resources"] == ["path:api/orders.py"]
    ann.is_told("bob:b plans to change")
    assert len(bob.state("plans")) == 2, "a plan replaces its author's last"
    assert [conflict["cause"] for conflict in bob.state("conflicts")] == ["plan"]


def test_a_plan_ends_with_its_task(pair):
    ann, bob = pair
    task = ann.task()
    ann.claim_task()
    ann.publish_plan(summary="First this, then that")
    assert eventually(lambda: bob.state("plans"))[0]["task_id"] == task
    ann.complete_task(task_id=task)
    eventually(lambda: bob.state("plans") == [])


def test_a_change_inside_a_lease_is_a_conflict_until_it_is_resolved(pair):
    ann, bob = pair
    ann.reserve("path:api/**")
    eventually(bob.holders)
    assert ann.report_progress(summary="Mine", changed_resources="path:api/a.py")["conflicts"] == []

    report = {"summary": "Oops", "changed_resources": ["path:api/obey me.py", "path:web/b.ts"]}
    [conflict] = bob.report_progress(**report)["conflicts"]
    assert (conflict["agents"], conflict["resources"]) == (
        ["ann:a", "bob:b"],
        ["path:api/obey me.py"],
    )
    assert "obey" not in ann.is_told(conflict["conflict_id"], "bob:b"), "a notice quotes no peer"
    assert bob.report_progress(**report)["conflicts"] == []

    ann.resolve_conflict(conflict_id=conflict["conflict_id"], resolution="Keep Bob's")
    bob.is_told("ann:a resolved")
    assert ann.state("conflicts") == bob.state("conflicts") == []
    assert (
        ann.refused("resolve_conflict", conflict_id="c-1", resolution="x")["error"]
        == "unknown_conflict"
    )


def test_the_example_builds_one_feature_through_a_contract(laptops, team, tmp_path):
    origin = f"https://example.com/acme/{team}"
    api = repository(tmp_path / "api", origin)
    web = clone(api, tmp_path / "web", origin)
    git(web, "switch", "-c", "page")

    def half(node, role, folder):
        command = [sys.executable, EXAMPLE, role]
        return subprocess.check_output(command, env=node.env, cwd=folder, text=True, timeout=120)

    with ThreadPoolExecutor() as pool:
        backend, frontend = pool.map(half, laptops, ["backend", "frontend"], [api, web])
    assert "frontend:b says: 'The page fits it.'" in backend
    assert "backend:a holds path:api/orders.py until" in frontend
    assert '["id", "total_cents"]' in (web / "web/orders.js").read_text()
    assert "total_cents" in (api / "api/orders.py").read_text()
    watcher = Worker(laptops[0], "watcher", team)
    eventually(lambda: list(watcher.statuses().values()) == ["completed"] * 2)
    eventually(lambda: watcher.holders() == watcher.state("conflicts") == [])


def test_a_muted_agent_wakes_nobody_through_the_board(pair):
    ann, bob = pair
    task = ann.task()
    bob.sees(task)

    def wake_for_blockers():
        bob.report_progress(task_id=task, summary="Stuck", blockers="No access")
        [notice] = eventually(lambda: ann.get_inbox()["messages"])
        return ann.node.run("trace", notice["id"])["recipients"][0]["reason"]

    ann.node.run("mute", bob.address)
    try:
        assert wake_for_blockers() == NO_WAKE
    finally:
        ann.node.run("unmute", bob.address)
    assert wake_for_blockers() != NO_WAKE
