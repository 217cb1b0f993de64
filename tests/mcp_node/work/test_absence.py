"""Devices that are off, asleep, revoked, wiped or keeping a team to themselves."""

import os
import signal

from tests.mcp_node.work.support import Worker, acquainted
from tests.support.nodes import TEAM, eventually

TWO_HOURS_LATER = "import time; real = time.time; time.time = lambda: real() + 7200"


def workers(nodes, *devices):
    names = ["ann", "bob", "cy"]
    return acquainted(*map(Worker, nodes.mesh(*devices), names, [TEAM] * len(devices)))


def test_claims_made_apart_are_provisional_and_the_loser_is_told(nodes):
    ann, bob = workers(nodes, "a", "b")
    task = ann.task()
    ann.reserve("db:orders")
    bob.sees(task)
    eventually(bob.holders)

    bob.node.down()
    first = [ann.claim_task(task_id=task), ann.reserve("path:src/**")]
    ann.node.down()
    bob.node.up()
    second = [bob.claim_task(task_id=task), bob.reserve("path:src/a.py")]
    assert [(g["strength"], g["unreachable"]) for g in first] == [("provisional", ["b"])] * 2
    assert [(g["strength"], g["unreachable"]) for g in second] == [("provisional", ["a"])] * 2
    assert bob.refused("reserve_resources", resources="db:orders")["holders"] == ["ann:a"]

    ann.node.up()
    bob.is_told("lost your claim", task, "ann:a")
    bob.is_told("lost your lease on path:src/a.py", "ann:a")
    ann.is_told("bob:b also claimed")
    ann.is_told("bob:b held a lease")
    for worker in (ann, bob):
        assert worker.holders() == ["ann:a", "ann:a"]
        eventually(lambda w=worker: w.state("tasks")[0]["strength"] == "firm")
        assert worker.state("tasks")[0]["claimed_by"] == "ann:a"
        assert sorted(c["cause"] for c in worker.state("conflicts")) == ["claim", "lease"]


def test_a_sleeping_laptop_blocks_nobody(nodes):
    ann, bob = workers(nodes, "a", "b")
    pid = bob.node.status()["pid"]
    os.kill(pid, signal.SIGSTOP)
    try:
        lease = ann.reserve("path:a.py")
    finally:
        os.kill(pid, signal.SIGCONT)
    assert (lease["strength"], lease["unreachable"]) == ("provisional", ["b"])
    eventually(lambda: ann.reserve("path:a.py")["strength"] == "firm")


def test_a_claim_whose_agent_has_long_been_gone_is_taken_over_and_both_are_told(nodes, tmp_path):
    ann, bob = workers(nodes, "a", "b")
    task = ann.task()
    ann.claim_task()
    ann.report_progress(summary="Half done, on the branch orders")
    eventually(lambda: [task for task in bob.state("tasks") if task["progress"]])
    ann.node.down()
    assert bob.refused("claim_task", task_id=task)["holders"] == ["ann:a"]

    bob.node.down()
    (tmp_path / "sitecustomize.py").write_text(TWO_HOURS_LATER)
    for worker in (ann, bob):
        worker.node.env["PYTHONPATH"] = str(tmp_path)
    bob.node.up()
    assert bob.state("tasks")[0]["abandoned"]
    taken = bob.claim_task()
    assert (taken["task_id"], taken["taken_from"]) == (task, "ann:a")
    assert "over from ann:a" in taken["note"]
    assert "Half done" in taken["task"]["progress"]["summary"]

    ann.node.up()
    ann.is_told(task, "taken over by bob:b")
    assert ann.state("tasks")[0]["claimed_by"] == "bob:b"
    assert ann.state("conflicts") == []


def test_a_revoked_device_keeps_nothing_and_its_tasks_stay(nodes):
    ann, bob, cy = workers(nodes, "a", "b", "c")
    anns, cys = ann.task("Ann's"), cy.task("Cy's")
    cy.sees(anns)
    cy.complete_task(task_id=anns)
    cy.claim_task(task_id=cys)
    cy.reserve("path:src/**")
    eventually(lambda: ann.holders() and bob.holders())

    # Bob, but not the admin, hears from the device after it is stolen.
    ann.node.down()
    cy.task("A thief's")
    eventually(lambda: len(bob.statuses()) == 3)
    cy.node.down()
    bob.node.down()
    ann.node.up().run("key", "revoke", "c", "--yes")
    bob.node.up()
    for worker in (ann, bob):
        eventually(lambda w=worker: w.statuses() == {anns: "completed", cys: "ready"})
        assert worker.holders() == []

    cy.node.up()
    cy.task("Too late")
    eventually(lambda: cy.node.status()["problems"])
    assert bob.claim_task(task_id=cys)["strength"] == "firm"
    assert bob.reserve("path:src/**")["strength"] == "firm"
    assert bob.statuses() == {anns: "completed", cys: "claimed"}


def test_the_board_outlasts_a_lost_database_an_absence_and_a_leave(nodes):
    ann, bob = workers(nodes, "a", "b")
    done, bobs = bob.task(), bob.task()
    bob.complete_task(task_id=done)
    anns = ann.task()
    ann.claim_task(task_id=anns)
    board = {done: "completed", bobs: "ready", anns: "claimed"}
    eventually(lambda: bob.statuses() == board)

    ann.node.down()
    assert bob.statuses() == board
    databases = list(ann.node.home.glob("*.db*"))
    assert databases
    for file in databases:
        file.unlink()
    ann.node.up()
    eventually(lambda: ann.statuses() == board)

    bob.node.run("leave", "--yes")
    eventually(lambda: ann.node.run("peer", "list")["peers"] == [])
    eventually(lambda: ann.statuses()[bobs] == "ready")
    assert ann.claim_task()["strength"] == "firm"


def test_a_local_team_never_leaves_its_device(nodes):
    a, b = nodes.mesh("a", "b")
    a.run("team", "local", TEAM)
    ann, bob = Worker(a, "ann", TEAM), Worker(b, "bob", TEAM)
    finished, secret, bobs = ann.task("Finished secret"), ann.task("Open secret"), bob.task()
    ann.complete_task(task_id=finished)
    assert ann.reserve("path:secret.py")["strength"] == "firm"
    assert bob.reserve("path:*.py")["strength"] == "firm"

    # Records leave in order, so once this one is there, any earlier one would be.
    acquainted(Worker(a, "marker", "other"), Worker(b, "marker", "other"))
    assert not any(b"secret" in file.read_bytes() for file in b.home.glob("*.db*"))
    assert (set(ann.statuses()), set(bob.statuses())) == ({finished, secret}, {bobs})

    a.run("team", "share", TEAM)
    eventually(lambda: bob.statuses() == {secret: "ready", bobs: "ready"})
    bob.is_told("lost your lease")
    a.run("team", "local", TEAM)
    eventually(lambda: bob.statuses() == {bobs: "ready"} and bob.holders() == [])
    assert (ann.statuses()[secret], ann.holders()) == ("ready", ["ann:a"])
    assert bobs not in ann.statuses()


def test_a_device_in_no_mesh_has_a_board_that_survives_a_crash(node):
    ann, bob = Worker(node, "ann", TEAM), Worker(node, "bob", TEAM)
    task = ann.task()
    assert ann.claim_task()["strength"] == ann.reserve("path:a.py")["strength"] == "firm"
    node.kill()
    node.up()
    assert bob.refused("claim_task", task_id=task)["holders"] == ["ann:a"]
    assert bob.refused("reserve_resources", resources="path:*")["holders"] == ["ann:a"]
