"""The stories of docs/keys.md in which a device stays itself."""

import shutil

from tests.support.keys import (
    add_absent,
    begin,
    bodies,
    copy_home,
    delivery,
    exchange_mail,
    first_knock,
    join,
    links,
    peers,
    problem,
    register,
    scopes,
    send,
)
from tests.support.nodes import eventually

PASSPHRASE = "correct horse battery staple"


def test_rotating_loses_no_mail_on_its_way(nodes):
    a, b = nodes.mesh("a", "b")
    register(a, "alice")
    register(b, "bob")
    exchange_mail(a, b)
    b.down()
    send(a, "alice", "bob:b", "sealed to the old key")
    a.down()
    before = (b.up().home / "sealing.keys").read_bytes()
    b.run("key", "rotate")
    assert (b.home / "sealing.keys").read_bytes() != before
    a.up()
    assert eventually(lambda: bodies(b, "bob")) == ["sealed to the old key"]


def test_replacing_a_key_keeps_name_agents_and_mail_but_no_grants(nodes):
    a, b = nodes.mesh("a", "b")
    register(a, "alice")
    agent = register(b, "bob")
    a.run("allow", "b", "read", "--team", "shop", "--yes")
    send(a, "alice", "bob:b", "before")
    eventually(lambda: bodies(b, "bob"))
    leaked = nodes.add("b")
    b.down()
    copy_home(b.home, leaked.home)
    old_key = b.up().status()["key"]

    with begin(b, "key", "replace", "--yes", "--timeout", "60") as replacing:
        knock = first_knock(a)
        assert (knock["name"], knock["replaces"]) == ("b", old_key)
        a.run("approve", knock["fingerprint"])
        output, progress = replacing.communicate()
    assert f"mesh approve {knock['fingerprint']}" in progress
    assert "new key" in output

    assert (b.status()["device"], b.status()["key"]) == ("b", knock["key"])
    assert register(b, "bob") == agent
    send(a, "alice", "bob:b", "after")
    eventually(lambda: bodies(b, "bob") == ["before", "after"])
    assert a.run("grants")["grants"] == []
    assert "replaced" in problem(leaked.up("--peer-port", "0"), "revoked")

    b.down()
    (b.home / "roster.json").unlink()
    assert b.up().refused("init", "another")["error"] == "already_in_mesh"
    b.run("key", "recover", "--address", a.address, stdin=a.recovery_phrase)
    assert register(b, "bob") == agent
    exchange_mail(a, b)


def test_an_admin_replaces_its_key_with_the_phrase_and_nobody_falls_out(nodes):
    a, b = nodes.mesh("a", "b")
    register(a, "alice")
    register(b, "bob")
    a.sees("bob:b")
    b.down()
    queued = send(a, "alice", "bob:b", "queued under the old key")
    assert a.refused("key", "replace", "--yes")["error"] == "wrong_phrase"

    old_key = a.status()["key"]
    new_key = a.run("key", "replace", "--yes", stdin=a.recovery_phrase)["key"]

    a.run("key", "revoke", old_key, "--keep", "all", "--yes", stdin=a.recovery_phrase)
    assert (a.status()["key"], a.status()["admin"]) == (new_key, True)
    links(b.up(), "a")
    assert [peer["key"] for peer in b.run("peer", "list")["peers"]] == [new_key]
    eventually(lambda: delivery(a, "alice", queued)["status"] == "delivered")
    exchange_mail(a, b)


def test_a_backup_restores_the_device_on_a_new_disk_without_grants_or_invites(nodes):
    a, b = nodes.mesh("a", "b")
    add_absent(a, "c")
    agent, key = register(a, "alice"), a.status()["key"]
    register(b, "bob")
    a.run("allow", "b", "read", "--team", "shop", "--yes")
    a.run("invite")
    a.run("team", "local", "diary")
    file = a.user_home / "a.backup"
    notes = a.project / "notes.txt"
    notes.write_text("mine")
    assert "not a backup" in a.refused("backup", "notes.txt", stdin=PASSPHRASE)["message"]
    assert "not a file that" in a.refused("restore", notes, stdin=PASSPHRASE)["message"]
    assert a.refused("backup", file, stdin="")["error"] == "invalid_request"
    a.run("backup", file, stdin=PASSPHRASE + "\r\n")
    assert key.encode() not in file.read_bytes()
    assert b.refused("restore", file, "--yes", stdin=PASSPHRASE)["error"] == "already_in_mesh"

    a.run("key", "revoke", "c", "--yes")
    b.down()
    a.run("restore", file, "--yes", stdin=PASSPHRASE)
    assert peers(a) == {"b": False}
    assert (a.run("grants")["grants"], a.run("invite", "--list")["invites"]) == ([], [])

    b.up().sees("alice:a")
    a.down()
    send(b, "bob", "alice:a", "while the disk was dead")
    shutil.rmtree(a.home)
    assert a.refused("restore", file, "--yes", stdin="guess")["error"] == "wrong_passphrase"
    a.run("restore", file, "--yes", stdin=PASSPHRASE)

    assert (a.status()["key"], a.status()["admin"]) == (key, True)
    links(a, "b")
    assert register(a, "alice") == agent
    assert eventually(lambda: bodies(a, "alice")) == ["while the disk was dead"]
    assert scopes(a) == {"shop": True, "diary": False}


def test_a_home_restored_from_an_old_copy_catches_up(nodes):
    a, b = nodes.mesh("a", "b")
    add_absent(a, "c")
    register(a, "alice")
    register(b, "bob")
    b.down()
    copy_home(b.home, b.user_home / "old copy")
    b.up()
    a.run("key", "revoke", "c", "--yes")
    unread = send(a, "alice", "bob:b", "newer than the copy")
    eventually(lambda: delivery(a, "alice", unread)["status"] == "delivered")
    b.down()
    shutil.rmtree(b.home)
    (b.user_home / "old copy").rename(b.home)

    links(b.up(), "a")
    assert eventually(lambda: bodies(b, "bob")) == ["newer than the copy"]
    exchange_mail(a, b)


def test_a_cloned_home_is_reported_on_both_copies_and_splits_no_mail(nodes):
    a, b = nodes.mesh("a", "b")
    register(a, "alice")
    register(b, "bob")
    clone = nodes.add("b")
    b.down()
    copy_home(b.home, clone.home)
    links(b.up(), "a")
    clone.up()

    for node in (b, clone):
        assert "Stop one" in problem(node, "cloned_identity")
    for number in range(5):
        send(a, "alice", "bob:b", str(number))
    eventually(lambda: bodies(b, "bob") == list("01234"))
    assert bodies(clone, "bob") == []
    assert a.log().count(": linked") <= 6


def test_a_lost_database_costs_no_key_revocation_or_task(nodes):
    a, b = nodes.mesh("a", "b")
    add_absent(a, "c")
    a.run("key", "revoke", "c", "--yes")
    a.call("create_task", who="alice", title="outlive the database")
    eventually(lambda: b.run("tasks", "--team", "shop")["tasks"])
    for node in (a, b):
        node.down()
    for file in a.home.glob("mesh.db*"):
        file.unlink()

    assert peers(a.up()) == {"b": False}
    b.up()
    (task,) = eventually(lambda: a.run("tasks", "--team", "shop")["tasks"])
    assert task["title"] == "outlive the database"


def test_a_damaged_roster_is_fetched_again_with_its_revocations(nodes):
    a, b = nodes.mesh("a", "b")
    add_absent(a, "c")
    a.run("key", "revoke", "c", "--yes")
    register(b, "bob")
    register(a, "alice")
    b.sees("alice:a")
    a.down()
    queued = send(b, "bob", "alice:a", "queued before the damage")
    b.down()
    (b.home / "roster.json").write_text("{")

    cure = problem(b.up(), "roster_lost").split("`")[1]
    b.run(*cure.split()[1:], "--address", a.up().address)
    links(b, "a")
    eventually(lambda: delivery(b, "bob", queued)["status"] == "delivered")
    a.sees("bob:b")
    exchange_mail(a, b)


def test_joining_and_mail_work_whatever_the_clock_says(nodes, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import os, time\n"
        "true, off = time.time, float(os.environ['CLOCK_OFF_S'])\n"
        "time.time = lambda: true() + off\n"
        "time.time_ns = lambda: int(time.time() * 1e9)\n"
    )
    (a,) = nodes.mesh("a")
    register(a, "probe")
    for off_s in (300, -300, 20 * 3600, -20 * 3600, 365 * 86_400, -365 * 86_400):
        node = nodes.start(
            f"b{off_s}", env={"PYTHONPATH": str(tmp_path), "CLOCK_OFF_S": str(off_s)}
        )
        join(node, a)
        if abs(off_s) < 86_400:
            exchange_mail(a, node)
        else:
            eventually(lambda: "clock" in str(node.status()["problems"]))  # noqa: B023
        node.down()
