import os
import pty
import subprocess

from tests.support.keys import (
    begin,
    exchange_mail,
    first_knock,
    links,
    peers,
    problem,
    register,
    scopes,
)
from tests.support.nodes import MESH, eventually


def test_founding_and_joining_leave_earlier_teams_local_and_say_so(nodes):
    a, b = nodes.start("a"), nodes.start("b")
    register(a, "alice")
    register(b, "bob")
    founded = a.run("init", "Acme", "--device", "ada", "--invite")
    joined = b.run("join", founded["code"], "--address", a.address, "--device", "Béa")

    assert joined["mesh"] == {"id": founded["id"], "name": "Acme"}
    assert (joined["device"], joined["admin"], joined["peers_online"]) == ("Béa", False, 1)
    assert all("mesh team share" in each["note"] for each in (founded, joined))
    assert list(a.addresses()) == ["alice:ada"]
    for node in (a, b):
        node.run("team", "share", "shop")
    a.sees("bob:Béa")

    words = founded["recovery_phrase"].encode()
    assert not any(words[:30] in file.read_bytes() for file in a.home.rglob("*") if file.is_file())
    assert a.refused("init", "again")["error"] == "already_in_mesh"
    assert "ada" in b.refused("invite")["message"]


def test_a_bad_join_names_the_cause_and_the_next_step_and_spends_nothing(nodes):
    a, b = nodes.mesh("a", "b")
    c = nodes.start("B")
    good, expired, cancelled = (
        a.run("invite", *options) for options in ([], ["--expires", "0.001s"], [])
    )
    a.run("invite", "--cancel", cancelled["id"])
    at_a = ("--address", a.address)

    for words, error, advice in [
        ((good["code"][:-1], *at_a), "invalid_invite", "Copy it whole"),
        ((a.status()["key"], *at_a), "invalid_invite", "--mesh ID"),
        ((good["code"],), "unreachable", "--address"),
        ((good["code"], "--address", b.address), "wrong_key", "Check the address"),
        ((expired["code"], *at_a), "invite_expired", "mesh invite"),
        ((cancelled["code"], *at_a), "invite_cancelled", "mesh invite"),
        ((good["code"], *at_a), "name_in_use", "--device"),
        (("--mesh", b.status()["key"], *at_a), "wrong_mesh", "another mesh"),
        (("--mesh", "team", *at_a), "invalid_key", "mesh key show"),
    ]:
        refusal = c.refused("join", *words)
        assert (refusal["error"], advice in refusal["message"]) == (error, True), refusal
    assert (c.status()["mesh"], c.status()["peer_port"]) == (None, None)

    c.run("join", good["code"], *at_a, "--device", "c")
    c.run("leave", "--yes")
    assert c.refused("join", good["code"], *at_a, "--device", "c")["error"] == "invite_spent"
    listed = {each["id"]: each["state"] for each in a.run("invite", "--list")["invites"]}
    states = [listed[each["id"]] for each in (good, expired, cancelled)]
    assert states == ["spent", "expired", "cancelled"]


def test_a_knock_at_any_member_reaches_the_admin_and_takes_both_sides_consent(nodes):
    a, b = nodes.mesh("a", "b")
    c = nodes.start("c")
    (found,) = c.run("join", "--address", b.address, "--yes")["meshes"]
    assert found["fingerprint"] == a.run("key", "show")["mesh_fingerprint"]
    assert (c.status()["mesh"], a.run("approve")) == (None, {"pending": []})

    terminal, user = pty.openpty()
    command = [MESH, "join", "--address", b.address, "--timeout", "60"]
    with subprocess.Popen(command, env=c.env, stdin=user, stdout=subprocess.PIPE) as joining:
        os.write(terminal, b"1\n")
        knock = first_knock(a)
        assert (knock["name"], knock["fingerprint"]) == ("c", c.run("key", "show")["fingerprint"])
        for guess in ("c", knock["fingerprint"][:11]):
            assert a.refused("approve", guess)["error"] == "unknown_knock"
        assert b.refused("approve", knock["key"])["error"] == "not_allowed"
        assert a.run("approve", knock["fingerprint"])["pending"] == []
        assert b"Joined team as c" in joining.communicate()[0]
    os.close(terminal)
    os.close(user)
    links(c, "a", "b")


def test_an_approval_counts_after_the_knocker_gave_up_and_can_settle_a_taken_name(nodes):
    (a,) = nodes.mesh("a")
    twin = nodes.start("a")
    knock = ("join", "--mesh", a.status()["mesh"]["id"], "--address", a.address, "--timeout", "0")
    waiting = twin.refused(*knock)
    assert waiting["error"] == "awaiting_approval"
    assert a.refused("approve", waiting["fingerprint"])["error"] == "name_in_use"
    a.run("approve", waiting["fingerprint"], "--name", "twin")
    assert twin.run(*knock)["device"] == "twin"


def test_an_added_key_joins_with_the_printed_line_and_can_be_pinged(nodes):
    (a,) = nodes.mesh("a")
    b = nodes.start("b")
    key = b.run("key", "show")["key"]
    assert a.refused("peer", "add", key[1:], "--name", "b")["error"] == "invalid_key"
    assert a.refused("peer", "add", key, "--name", "A")["error"] == "name_in_use"
    added = a.run("peer", "add", key, "--name", "box")
    assert b.status()["mesh"] is None

    with begin(b, *added["join_command"].split()[1:]) as joining:
        assert "Joined team as box" in joining.communicate()[0]
    exchange_mail(a, b)
    address = b.address
    pong = a.run("peer", "ping", "BOX")
    assert [(each["address"], each["error"]) for each in pong["attempts"]] == [(address, None)]
    assert "Did you mean box?" in a.refused("peer", "ping", "boxx")["message"]

    b.down()
    a.run("peer", "address", "box", a.address)
    message = a.refused("peer", "ping", "box")["message"]
    assert f"{a.address} (user): another device answers there" in message
    assert address in message


def test_mesh_invite_joins_unattended_once_its_issuer_is_on(nodes):
    (a,) = nodes.mesh("a")
    invite = f"{a.run('invite', '--uses', 2)['code']}@{a.address}"
    a.down()
    b = nodes.start("b", env={"MESH_INVITE": invite})
    assert "MESH_INVITE" in problem(b, "unreachable")
    register(b, "worker")
    b.call("register_agent", who="writer", team="diary", name="writer")
    b.run("team", "local", "Diary")
    a.up().sees("worker:b")
    assert scopes(b) == {"shop": True, "diary": False}

    b.run("leave", "--yes")
    eventually(lambda: peers(a) == {})
    assert (b.status()["mesh"], b.status()["problems"]) == (None, [])


def test_no_tool_changes_keys_or_membership(nodes):
    (a,) = nodes.mesh("a")
    for operation in ("create_invite", "add_peer", "revoke_key", "leave_mesh", "write_backup"):
        assert a.refused("call", operation, "--as", "model")["error"] == "unknown_tool"


def test_founding_with_an_invite_shows_the_phrase_and_the_line_to_join_with(node):
    shown = node.shell("init", "acme", "--invite").stdout
    assert shown.index("recovery phrase") < shown.index("    mesh join ")
    assert "Next:" not in shown
