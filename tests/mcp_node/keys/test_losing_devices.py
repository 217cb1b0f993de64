"""The stories of docs/keys.md in which a device goes."""

import shutil

from mesh.crypto import SigningKey
from mesh.crypto.phrases import phrase_of
from tests.support.keys import (
    add_absent,
    bodies,
    delivery,
    exchange_mail,
    join,
    links,
    peers,
    problem,
    problems,
    register,
    send,
)
from tests.support.nodes import eventually


def test_a_teammate_leaves(nodes):
    a, b, c = nodes.mesh("a", "b", "c")
    register(c, "carol")
    b.sees("carol:c")
    c.call("send_message", who="carol", to_agent_name="carol", body="a note to myself")
    old_key = c.status()["key"]

    assert "for good" in c.refused("leave")["message"]
    assert c.run("leave", "--yes")["heard"]

    links(a, "b")
    eventually(lambda: "carol:c" not in b.addresses())
    status = c.status()
    assert (status["mesh"], status["peer_port"], status["key"] != old_key) == (None, None, True)
    assert bodies(c, "carol") == ["a note to myself"]
    assert a.refused("peer", "add", old_key, "--name", "c")["error"] == "key_ended"


def test_a_laptop_is_stolen_while_a_member_is_away(nodes):
    a, b, c = nodes.mesh("a", "b", "c")
    register(a, "alice")
    register(c, "carol")
    unread = send(a, "alice", "carol:c", "never read")
    eventually(lambda: delivery(a, "alice", unread)["status"] == "delivered")
    assert b.refused("key", "revoke", "c", "--yes")["error"] == "not_allowed"
    b.down()

    assert a.refused("key", "revoke", "c")["error"] == "confirmation_needed"
    assert peers(a)["c"]
    revoked = a.run("key", "revoke", "c", "--yes")
    assert (revoked["heard"], revoked["not_heard"]) == ([], ["b"])
    assert "revoked by a" in problem(c, "revoked")
    eventually(lambda: delivery(a, "alice", unread)["status"] == "failed")
    assert len(bodies(a, "alice")) == 1

    links(b.up(), "a")
    assert a.run("key", "revoke", "c")["heard"] == ["b"]
    a.down()
    b.down()
    assert peers(b.up()) == {"a": False}
    b.down()
    assert peers(a.up()) == {"b": False}
    log = [(each["kind"], each["name"], each["by"]) for each in a.run("key", "log")["statements"]]
    assert log[-1] == ("revoke", "c", "a")


def test_an_admins_laptop_is_stolen_and_the_thief_revokes_everyone(nodes):
    a, b, c = nodes.mesh("a", "b", "c")
    phrase = a.recovery_phrase
    register(a, "thief")
    register(c, "carol")
    send(a, "thief", "carol:c", "from before the theft")
    eventually(lambda: bodies(c, "carol"))
    accomplice = nodes.start("accomplice")
    join(accomplice, a)
    links(b, "a", "c", "accomplice")
    for victim in (c, b):
        a.run("key", "revoke", victim.name, "--yes")
        assert "mesh key recover" in problem(victim, "revoked")

    assert b.refused("key", "recover", stdin="not the phrase")["error"] == "wrong_phrase"
    assert b.run("key", "recover", stdin=phrase)["admin"]
    asked = b.refused("key", "revoke", "a", "--yes", stdin=phrase)
    assert {each["name"]: each["revoked"] for each in asked["devices"]} == {
        "accomplice": False,
        "c": True,
    }
    revoked = b.run("key", "revoke", "a", "--keep", "c", "--yes", stdin=phrase)
    assert (revoked["kept"], revoked["dropped"]) == (["c"], ["accomplice"])

    links(b, "c")
    links(c, "b")
    assert "revoked" not in problems(c)
    assert bodies(c, "carol") == ["from before the theft"]
    exchange_mail(b, c)
    assert "revoked by the recovery phrase" in problem(a, "revoked")
    assert "was not kept" in problem(accomplice, "revoked")
    assert a.refused("invite")["error"] == "revoked"


def test_a_device_that_a_stolen_admin_cut_off_is_told_that_it_fell_with_it(nodes):
    a, b, forgotten = nodes.mesh("a", "b", "forgotten")
    a.run("key", "revoke", "b", "--yes")
    problem(b, "revoked")
    a.down()
    forgotten.down()
    b.run("key", "recover", stdin=a.recovery_phrase)
    b.run("key", "revoke", "a", "--keep", "none", "--yes", stdin=a.recovery_phrase)

    assert problems(forgotten.up()) == {}
    b.run("key", "revoke", "a")
    assert "was not kept" in problem(forgotten, "revoked")


def test_the_only_admins_disk_dies(nodes):
    a, b = nodes.mesh("a", "b")
    phrase = a.recovery_phrase
    for node, words in ((a, ["key", "revoke", "a"]), (b, ["key", "revoke", "a"]), (a, ["leave"])):
        refusal = node.refused(*words, "--keep", "all", "--yes", stdin=phrase)
        assert (refusal["error"], "mesh key recover" in refusal["message"]) == ("last_admin", True)
    a.down()
    shutil.rmtree(a.home)

    assert a.refused("key", "recover", stdin=phrase)["error"] == "unreachable"
    assert a.run("key", "recover", "--address", b.address, stdin=phrase)["admin"]
    assert a.run("key", "revoke", "a", "--keep", "all", "--yes", stdin=phrase)["heard"] == ["b"]

    c = nodes.start("c")
    join(c, a)
    links(b, "a", "c")
    exchange_mail(b, c)


def test_an_admin_hands_over_and_leaves_without_undoing_its_work(nodes):
    a, b, c = nodes.mesh("a", "b", "c")
    phrase = a.recovery_phrase
    lost = add_absent(a, "lost")
    a.run("key", "revoke", "lost", "--yes")
    other_phrase = phrase_of(SigningKey.generate())
    assert "another mesh" in a.refused("key", "appoint", "b", stdin=other_phrase)["message"]
    assert a.run("key", "appoint", "b", stdin=phrase)["admin"]

    left = a.shell("leave", "--yes", stdin=phrase)
    assert "These stay in the mesh: c. These stay revoked: lost." in left.stderr

    links(b, "c")
    links(c, "b")
    assert b.refused("peer", "add", lost, "--name", "lost")["error"] == "key_ended"


def test_a_wiped_device_comes_back_under_its_old_name_and_inherits_nothing(nodes):
    a, b = nodes.mesh("a", "b")
    register(a, "alice")
    old_agent = register(b, "bob")
    a.sees("bob:b")
    a.run("allow", "b", "read", "--team", "shop", "--yes")
    b.down()
    queued = send(a, "alice", "bob:b", "for the old key")
    shutil.rmtree(b.home)

    code = a.run("invite")["code"]
    assert "mesh key revoke b" in b.refused("join", code, "--address", a.address)["message"]
    add_absent(a, "away")
    check = a.shell("key", "revoke", "b", "--yes").stderr.split("`")[1]
    b.run("join", code, "--address", a.address)
    assert a.run(*check.split()[1:], "--yes")["heard"] == ["b"]

    assert register(b, "bob") != old_agent
    eventually(lambda: delivery(a, "alice", queued)["status"] == "failed")
    send(a, "alice", "bob:b", "for the new key")
    assert eventually(lambda: bodies(b, "bob")) == ["for the new key"]
    assert a.run("grants")["grants"] == []
