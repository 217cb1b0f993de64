import time

from tests.mcp_node.work.support import Worker
from tests.support.nodes import eventually


def test_a_held_path_is_plainly_refused_and_the_asker_hears_when_it_is_free(pair):
    ann, bob = pair
    lease = ann.reserve("path:src/api/**")
    assert (lease["strength"], lease["unreachable"]) == ("firm", [])

    refusal = bob.refused("reserve_resources", resources=["db:orders", "path:src/**/new.py"])
    assert (refusal["error"], refusal["holders"]) == ("conflict", ["ann:a"])
    assert f"ann:a holds path:src/**/new.py until {lease['expires_at'][:4]}" in refusal["message"]
    assert ann.holders() == eventually(bob.holders) == ["ann:a"]
    assert ann.state("conflicts") == bob.notices() == []
    assert bob.refused("release_resources", lease_id=lease["lease_id"])["error"] == "not_allowed"

    # All or nothing: the half that was free was not taken.
    ann.reserve("db:orders")
    assert len(ann.release_resources()["released"]) == 2
    bob.is_told("path:src/**/new.py", "free")
    assert bob.reserve("db:orders", "path:src/**/new.py")["strength"] == "firm"


def test_shared_leases_exclude_only_exclusive_ones(pair, team):
    ann, bob = pair
    cy = Worker(ann.node, "cy", team)
    ann.reserve("component:auth", shared=True)
    bob.reserve("component:auth", shared=True)
    assert cy.refused("reserve_resources", resources="component:Auth")["holders"] == [
        "ann:a",
        "bob:b",
    ]
    cy.reserve("api:login")
    assert ann.refused("reserve_resources", resources="api:login", shared=True)["holders"] == [
        "cy:a"
    ]


def test_bad_input_reserves_nothing(pair):
    ann, _ = pair
    for bad in ("path:../x", "queue:jobs", "path:" + "*a" * 50):
        assert (
            ann.refused("reserve_resources", resources=["db:ok", bad])["error"] == "invalid_request"
        )
    assert ann.refused("reserve_resources", resources=[])["error"] == "invalid_request"
    assert (
        ann.refused("reserve_resources", resources="db:ok", task_id="t-1")["error"]
        == "unknown_task"
    )
    assert ann.holders() == []


def test_reserving_again_renews_the_same_lease(pair):
    ann, _ = pair
    first, again = ann.reserve("db:orders", ttl_s=100), ann.reserve("db:orders", ttl_s=1000)
    assert again["lease_id"] == first["lease_id"]
    assert again["expires_at"] > first["expires_at"]
    assert ann.holders() == ["ann:a"]


def test_calls_renew_a_lease_and_silence_ends_it(pair):
    ann, bob = pair
    lease = ann.reserve("path:a.py", ttl_s=6)
    bob.refused("reserve_resources", resources=["path:a.py"])

    def renewed_by_this_call():
        [now] = ann.state("leases")
        return now["lease_id"] == lease["lease_id"] and now["expires_at"] > lease["expires_at"]

    eventually(renewed_by_this_call)
    last_call = time.monotonic()
    bob.is_told("path:a.py", "free")
    assert time.monotonic() - last_call > 5
    ann.is_told(lease["lease_id"], "expired")
    assert bob.reserve("path:a.py")["strength"] == "firm"


def test_unregistering_frees_leases_and_claims(pair):
    ann, bob = pair
    task = ann.task()
    ann.claim_task()
    ann.reserve("path:a.py")
    ann.unregister_self()
    assert bob.reserve("path:a.py")["strength"] == "firm"
    bob.sees(task, "ready")


def test_a_person_breaks_a_lease_from_another_device(pair, team):
    ann, bob = pair
    lease = ann.reserve("path:a.py")
    [listed] = eventually(lambda: bob.node.run("leases", "--team", team)["leases"])
    assert (listed["lease_id"], listed["holder"]) == (lease["lease_id"], "ann:a")
    assert "path:a.py" in bob.node.shell("leases").stdout

    assert (
        lease["lease_id"] in bob.node.refused("leases", "break", lease["lease_id"][:-1])["message"]
    )
    bob.node.run("leases", "break", lease["lease_id"])
    assert bob.reserve("path:a.py")["strength"] == "firm"
    ann.is_told(lease["lease_id"], "broken by pat:b")
    assert "broken" in ann.release_resources(lease_id=lease["lease_id"])["note"]
