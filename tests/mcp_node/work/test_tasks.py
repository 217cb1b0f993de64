import json

from tests.mcp_node.work.support import Worker, acquainted
from tests.support.nodes import eventually


def test_a_task_goes_from_the_queue_to_completion_on_another_device(pair):
    ann, bob = pair
    api = ann.task("Orders API", description="REST, please")
    page = ann.task("Orders page", depends_on=[api], priority=5)
    bob.sees(page, "waiting")
    assert bob.refused("claim_task", task_id=page)["waiting_on"] == [api]

    claimed = ann.claim_task()
    assert (claimed["task_id"], claimed["strength"], claimed["unreachable"]) == (api, "firm", [])
    assert claimed["task"]["description"] == "REST, please"
    tied, loose = ann.reserve("path:api/**", task_id=api), ann.reserve("db:orders")
    ann.report_progress(summary="Half", commits=["abc123"], tests="4 pass", blockers=["schema"])
    progress = eventually(lambda: bob.state("tasks")[0]["progress"])
    assert (progress["by"], progress["commits"], progress["tests"], progress["blockers"]) == (
        *("ann:a", ["abc123"], ["4 pass"], ["schema"]),
    )
    assert bob.refused("complete_task", task_id=api)["holders"] == ["ann:a"]

    done = ann.complete_task(task_id=api, summary="Shipped")
    assert (done["released"], done["still_held"]) == ([tied["lease_id"]], [loose["lease_id"]])
    assert done["now_ready"] == [page]
    bob.is_told(page, "ready")
    assert bob.statuses() == {api: "completed", page: "ready"}
    assert bob.reserve("path:api/x.py")["strength"] == "firm"
    assert bob.refused("claim_task", task_id=api)["error"] == "task_finished"

    bob.claim_task()
    bob.complete_task(task_id=page)
    ann.is_told(page, "completed by bob:b")


def test_the_best_task_is_the_most_urgent_that_the_agent_can_do(laptops, team):
    ann = Worker(laptops[0], "ann", team, capabilities=["Python"])
    low, rust = ann.task(priority=-1), ann.task(priority=9, capabilities=["rust"])
    first, second = ann.task(priority=3, capabilities=["python"]), ann.task(priority=3)
    assert [ann.claim_task()["task_id"] for _ in range(3)] == [first, second, low]
    refusal = ann.refused("claim_task")
    assert refusal["error"] == "no_ready_task"
    assert rust in refusal["message"]
    assert ann.claim_task(task_id=rust)["task_id"] == rust


def test_a_released_task_is_offered_to_whoever_was_refused(pair):
    ann, bob = pair
    task = ann.task()
    ann.claim_task(task_id=task)
    ann.reserve("path:src/**", task_id=task)
    bob.sees(task, "claimed")
    refusal = bob.refused("claim_task", task_id=task)
    assert (refusal["error"], refusal["holders"]) == ("conflict", ["ann:a"])
    assert bob.refused("claim_task", task_id=task, release=True)["error"] == "not_allowed"
    assert ann.claim_task(task_id=task)["strength"] == "firm", "claiming again changes nothing"

    assert ann.claim_task(release=True)["released"]
    assert ann.holders() == []
    bob.is_told(task, "free")
    assert bob.claim_task(task_id=task)["strength"] == "firm"


def test_recommendations_give_their_reasons(laptops, team):
    a, b = laptops
    ann, busy, _ = acquainted(
        Worker(a, "ann", team),
        Worker(a, "busy", team, capabilities=["sql"]),
        Worker(b, "idle", team, capabilities=["SQL"]),
    )
    busy.claim_task(task_id=ann.task())
    found = ann.recommend_agents(task_id=ann.task(capabilities=["sql"]))["agents"]
    assert [(agent["address"], agent["reason"]) for agent in found] == [
        ("idle:b", "has sql; offline; has no task"),
        ("busy:a", "has sql; offline; busy with 1 of the tasks"),
        ("ann:a", "lacks sql; offline; has no task"),
    ]


def test_a_bad_task_is_refused_whole(pair):
    ann, _ = pair
    first = ann.task("First", priority=2)
    second = ann.task(depends_on=[first])
    third = ann.task(depends_on=[second])
    before = ann.state("tasks")

    cycle = ann.refused("create_task", title="New", task_id=first, depends_on=[third])
    assert f"cycle: {first} needs {third} needs {second} needs {first}" in cycle["message"]
    assert (
        "cycle" in ann.refused("create_task", title="x", task_id=first, depends_on=first)["message"]
    )
    unknown = ann.refused("create_task", title="x", depends_on=[first[:-1]])
    assert (unknown["error"], unknown["suggestions"][0]) == ("unknown_task", first)
    assert (
        ann.refused("create_task", title="x", resources=["path:../x"])["error"] == "invalid_request"
    )
    assert ann.state("tasks") == before

    ann.create_task(title="Renamed", task_id=first)
    assert (ann.state("tasks")[0]["title"], ann.state("tasks")[0]["priority"]) == ("Renamed", 2)


def test_a_retry_has_no_second_effect(pair):
    ann, _ = pair
    assert ann.task(request_id="one") == ann.task(request_id="one")
    ann.task()
    assert ann.claim_task(request_id="two") == ann.claim_task(request_id="two")
    assert sorted(ann.statuses().values()) == ["claimed", "ready"]


def test_a_large_board_pages_within_the_size_of_a_result(pair):
    ann, _ = pair
    made = [ann.task(description="长" * 4000) for _ in range(30)]
    ann.reserve("db:orders")
    state = ann.get_project_state()
    assert len(json.dumps(state, ensure_ascii=False, separators=",:")) < 45_000
    assert len(state["leases"]) == 1
    seen = state["tasks"]
    while offset := state["next_offset"].get("tasks"):
        state = ann.get_project_state(include=["tasks"], offset=offset)
        seen += state["tasks"]
    assert [task["task_id"] for task in seen] == made


def test_a_person_lists_releases_and_cancels_and_the_log_says_who(pair, team):
    ann, bob = pair
    task = ann.task("Clear \x1b[2J the screen")
    bob.sees(task)
    bob.claim_task()
    ann.sees(task, "claimed")
    [listed] = ann.node.run("tasks", "--team", team)["tasks"]
    assert (listed["task_id"], listed["claimed_by"]) == (task, "bob:b")
    shown = ann.node.shell("tasks").stdout
    assert "bob:b" in shown
    assert "\x1b" not in shown

    ann.node.run("tasks", "release", task)
    bob.is_told(task, "broken by pat:a")
    bob.node.run("tasks", "cancel", task)
    ann.is_told(task, "cancelled by pat:b")
    assert ann.node.refused("tasks", "cancel", task)["error"] == "unknown_task"
    for node in (ann.node, bob.node):
        log = node.call("read_log", team=team)["entries"]
        assert [
            (e["actor"], e["action"]) for e in log if e["action"].startswith(("task", "claim"))
        ] == [
            ("ann:a", "task_created"),
            ("bob:b", "task_claimed"),
            ("pat:a", "claim_broken"),
            ("pat:b", "task_cancelled"),
        ]
