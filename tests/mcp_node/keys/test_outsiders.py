"""A device that is not a member, or was revoked, gets and plants nothing.

The outsider speaks the protocol by hand to a real node, since an honest node would not even try.
"""

import asyncio

import pytest
from msgspec.structs import replace

from mesh.crypto import PublicKey, SigningKey
from mesh.gossip.frames import CHANNEL
from mesh.membership import frames, limits
from mesh.membership.frames import Hello, KnockHeard, Refusal, Statements
from mesh.membership.invites import InviteCode
from mesh.membership.keyring import Keyring
from mesh.membership.knocks import Knock
from mesh.net import Address, LinkClosed, NetSettings, Network
from mesh.roster import Kind, Statement
from tests.support.keys import bodies, delivery, join, peers, problem, register, send
from tests.support.nodes import eventually


@pytest.fixture
def say(tmp_path):
    async def converse(key, node, sent):
        network = Network(NetSettings(listen="127.0.0.1", mdns=False), tmp_path, key, None)
        answers = []
        async with network.dial(None, [Address.parse(node.address)]) as link:
            for frame in sent:
                link.send(frame if isinstance(frame, bytes) else frames.encode(frame))
            try:
                while True:
                    answers.append(frames.decode(await link.receive()))
            except LinkClosed:
                return answers

    return lambda key, node, *sent: asyncio.run(converse(key, node, sent))


def test_a_stranger_learns_only_the_meshs_id(nodes, say):
    (a,) = nodes.mesh("a")
    register(a, "alice")
    stored = (a.home / "roster.json").read_bytes()
    roster, stranger, fake_root = (
        Keyring(a.home).roster,
        SigningKey.generate(),
        SigningKey.generate(),
    )
    mesh = roster.mesh
    forged = (
        Statement.sign(stranger, mesh, Kind.ADMIT, stranger.public, "x").raw,
        Statement.sign(fake_root, fake_root.public, Kind.APPOINT, stranger.public, "x").raw,
        Statement.sign(stranger, mesh, Kind.REVOKE, PublicKey.parse(a.status()["key"])).raw,
        *(statement.raw for statement in roster.statements.values()),
    )
    anothers_knock = Knock.sign(fake_root, mesh, "x").raw
    pressing_on = (
        Statements(mesh, forged, more=False),
        KnockHeard(anothers_knock),
        CHANNEL + b"\x90",
    )

    for hello, reason in [
        (Hello(), "other_mesh"),
        (Hello(version=2), "other_version"),
        (Hello(mesh=mesh, digest=roster.digest, credentials=forged), "not_member"),
        (Hello(invite_secret=bytes(16), name="x"), "invite_unknown"),
        (Hello(mesh=mesh, knock=anothers_knock), "not_member"),
    ]:
        assert say(stranger, a, hello, *pressing_on) == [Refusal(reason, mesh, ())]
    for first in (*pressing_on, Hello(mesh=mesh, knock=bytes(limits.MAX_HELLO_BYTES))):
        assert say(stranger, a, first) == []

    assert (a.home / "roster.json").read_bytes() == stored
    assert a.status()["pending"] == []


def test_a_flood_of_knocks_is_refused_and_invites_still_work(nodes, say):
    (a,) = nodes.mesh("a")
    mesh = PublicKey.parse(a.status()["mesh"]["id"])
    reasons = []
    for _ in range(limits.MAX_KNOCKS + 1):
        key = SigningKey.generate()
        reasons += [
            each.reason
            for each in say(key, a, Hello(mesh=mesh, knock=Knock.sign(key, mesh, "x").raw))
        ]
    assert reasons == ["knocked"] * limits.MAX_KNOCKS + ["too_many_knocks"]
    assert join(nodes.start("b"), a)["peers_online"] == 1


def test_a_revoked_admin_is_shown_its_revocation_and_can_sign_nothing_in(nodes, say):
    a, b = nodes.mesh("a", "b")
    stolen = Keyring(a.home)
    mesh, thief, friend = stolen.roster.mesh, stolen.signing_key, SigningKey.generate()
    a.down()
    b.run("key", "recover", stdin=a.recovery_phrase)
    b.run("key", "revoke", "a", "--yes", stdin=a.recovery_phrase)
    stored = (b.home / "roster.json").read_bytes()

    backdated = Statement.sign(thief, mesh, Kind.ADMIT, friend.public, "friend", now=1)
    shown = (*(statement.raw for statement in stolen.roster.statements.values()), backdated.raw)
    hello = Hello(mesh=mesh, credentials=shown)
    assert say(friend, b, hello) == [Refusal("not_member", mesh, ())]
    knocking = replace(hello, knock=Knock.sign(thief, mesh, "back").raw)
    invited = Hello(invite_secret=InviteCode.parse(b.run("invite")["code"]).secret, name="back")
    for attempt in (hello, knocking, invited):
        (refusal,) = say(thief, b, attempt, Statements(mesh, shown, more=False))
        proof = [Statement.verify(raw, mesh) for raw in refusal.proof]
        assert [(each.kind, each.subject) for each in proof] == [(Kind.REVOKE, thief.public)]

    assert (b.home / "roster.json").read_bytes() == stored
    assert b.status()["pending"] == []


def test_what_a_revoked_device_left_with_a_member_that_had_not_heard_goes_nowhere(nodes):
    a, b, c = nodes.mesh("a", "b", "c")
    register(a, "alice")
    register(b, "bob")
    c.sees("alice:a")
    b.down()
    c.down()
    a.run("key", "revoke", "c", "--yes")
    a.down()

    b.up()
    register(c.up(), "intruder")
    b.sees("intruder:c")
    planted = send(c, "intruder", "alice:a", "planted")
    eventually(lambda: delivery(c, "intruder", planted)["status"] == "carried")
    c.down()

    a.up()
    eventually(lambda: peers(b) == {"a": True} and "intruder:c" not in b.addresses())
    send(b, "bob", "alice:a", "honest")
    assert eventually(lambda: bodies(a, "alice")) == ["honest"]
    assert "intruder:c" not in a.addresses()

    register(a, "newcomer")
    problem(c.up(), "revoked")
    assert "newcomer:a" not in c.addresses()
