import json
import shlex

import pytest

from mesh.errors import MeshError
from tests.mcp_node.work.support import Worker, acquainted, clone, git, repository
from tests.support.nodes import eventually


@pytest.fixture
def clones(tmp_path):
    first = repository(tmp_path / "ann/shop")
    return first, clone(first, tmp_path / "bob/shop")


def refusal_of(client, tool, **arguments):
    with pytest.raises(MeshError) as caught:
        client.call(tool, **arguments)
    return caught.value.as_json()


def test_the_second_agent_in_a_worktree_is_sent_to_one_of_its_own(laptops, team, clones):
    a, shop = laptops[0], clones[0]
    first, second = a.agent("first", team, cwd=shop), a.agent("second", team, cwd=shop)
    assert (first.registered["branch"], first.registered["warnings"]) == ("main", [])
    [warning] = second.registered["warnings"]
    assert "first:a is also working in this worktree" in warning

    for title in ("One", "Two"):
        first.call("create_task", title=title)
    refusal = refusal_of(second, "claim_task")
    assert (refusal["error"], refusal["holders"]) == ("conflict", ["first:a"])
    assert refusal["command"] == "mesh worktree second"
    assert refusal["command"] in refusal["message"]
    first.call("claim_task")

    made = a.run(*shlex.split(refusal["command"])[1:], cwd=shop)
    assert (made["path"], made["branch"]) == (f"{shop}-second", "agent/second")
    assert second.call("claim_task")["strength"] == "firm"
    listed = {agent["name"]: agent for agent in first.call("list_agents")["agents"]}
    assert (listed["second"]["branch"], listed["second"]["worktree"]) == (
        "agent/second",
        made["path"],
    )
    assert a.run("worktree", "second", cwd=shop)["path"] == made["path"]


def test_one_branch_on_two_devices_is_refused_until_one_moves(laptops, team, clones):
    a, b = laptops
    ann = a.agent("ann", team, cwd=clones[0])
    ann.call("create_task", title="One")
    eventually(lambda: any(task["team"] == team for task in b.call("list_tasks")["tasks"]))
    bob = b.agent("bob", team, cwd=clones[1])
    assert "ann:a is also working on this branch" in bob.registered["warnings"][0]
    assert refusal_of(bob, "claim_task")["holders"] == ["ann:a"]

    git(clones[1], "switch", "-c", "feature")
    assert bob.call("claim_task")["strength"] == "firm"
    eventually(lambda: "feature" in json.dumps(ann.call("get_project_state")["agents"]))


def test_worktree_says_why_it_cannot(laptops, clones):
    a = laptops[0]
    assert "inside a repository" in a.refused("worktree", "x")["message"]
    (clones[0].parent / "shop-x").mkdir()
    assert "in the way" in a.refused("worktree", "x", cwd=clones[0])["message"]
    assert git(clones[0], "branch", "--list", "agent/*").stdout == ""
    assert a.run("worktree", "../é~1", cwd=clones[0])["branch"] == "agent/---é-1"


@pytest.mark.parametrize("origin", ["https://example.com/acme/blog", "git@example.com:rival/shop"])
def test_an_unrelated_repository_is_neither_blocked_nor_offered_tasks(
    laptops, team, clones, tmp_path, origin
):
    a, b = laptops
    ann, stranger, forker = acquainted(
        Worker(a, "ann", team, cwd=clones[0]),
        Worker(b, "stranger", team, cwd=repository(tmp_path / "other", origin)),
        Worker(
            b, "forker", team, cwd=clone(clones[0], tmp_path / "fork", "git@example.com:pat/shop")
        ),
    )
    ann.reserve("path:src/**", "db:orders")
    task = ann.task()
    stranger.sees(task)

    assert forker.refused("reserve_resources", resources="path:src/app.py")["holders"] == ["ann:a"]
    assert stranger.reserve("path:src/app.py")["strength"] == "firm"
    assert stranger.refused("reserve_resources", resources="db:orders")["holders"] == ["ann:a"]
    assert stranger.refused("claim_task")["error"] == "no_ready_task"
    assert forker.claim_task()["task_id"] == task


def test_the_commit_check_stops_everyone_but_the_holder(laptops, team, clones):
    a, b = laptops
    ann = Worker(a, "ann", team, cwd=clones[0])
    ann.reserve("path:src/**")
    eventually(lambda: any(lease["team"] == team for lease in b.call("list_leases")["leases"]))

    def commit(node, folder, *change):
        git(folder, *change)
        return git(folder, "commit", "-m", "Change", env=node.env, check=False)

    for node, folder in zip(laptops, clones, strict=True):
        node.run("leases", "install-hook", cwd=folder / "src")
        node.run("leases", "install-hook", cwd=folder)
        (folder / "notes é.md").write_text(node.name)
        assert commit(node, folder, "add", ".").returncode == 0

    stopped = commit(b, clones[1], "mv", "src/app.py", "elsewhere.py")
    assert stopped.returncode == 1
    assert "src/app.py is leased by ann:a until" in stopped.stderr
    (clones[0] / "src/app.py").write_text("changed")
    assert commit(a, clones[0], "add", ".").returncode == 0

    git(clones[1], "reset", "--hard")
    git(clones[1], "checkout", "-qB", "main", "HEAD~")
    (clones[1] / "mine.md").touch()
    assert commit(b, clones[1], "add", ".").returncode == 0
    merged = commit(b, clones[1], "pull", "--no-rebase", "--no-commit", clones[0], "main")
    assert merged.returncode == 0, "merging the holder's own work is no trespass"
    ann.release_resources()


def test_another_commit_hook_is_left_alone(laptops, clones):
    hook = clones[0] / ".git/hooks/pre-commit"
    hook.write_text("#!/bin/sh\nmake lint\n")
    assert laptops[0].refused("leases", "install-hook", cwd=clones[0])["error"] == "hook_exists"
    assert hook.read_text() == "#!/bin/sh\nmake lint\n"
