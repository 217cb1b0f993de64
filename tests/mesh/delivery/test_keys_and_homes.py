"""Delivery while keys change, and while home folders are lost, restored and copied."""

import msgpack
import pytest
from msgspec.structs import replace

from mesh import limits
from mesh.codec import pack
from mesh.crypto import SigningKey
from mesh.gossip.records import Kind
from mesh.roster import Kind as StatementKind
from mesh.roster import Roster, Statement
from tests.simulator.stage import got, held, in_a_line, problems, send, staged, states, values


def secrets_of(device):
    return [secret for secret, _ in msgpack.unpackb(device.vault.secret)[1]]


def let_days_pass(world, days):
    for device in world.devices:
        device.skew_s += days * limits.DAY_S
    world.run(limits.DOUBT_S + 1)


def test_sealing_keys_rotate_weekly_and_go_when_no_mail_can_need_them(world):
    a, b, _ = world.devices
    (first,) = secrets_of(b)

    let_days_pass(world, 8)
    assert secrets_of(b)[0] == first != secrets_of(b)[1]
    let_days_pass(world, 31)
    assert first in secrets_of(b)
    let_days_pass(world, 2)
    assert first not in secrets_of(b)

    send(a, b)
    world.run(1)
    assert got(b) == [b"hello"]


@pytest.mark.parametrize("secret", [None, b"damaged"])
def test_mail_sealed_to_a_key_that_is_gone_is_sealed_again(world, secret):
    a, _, c = world.devices
    c.stop()
    sent = send(a, c)
    world.run(1)
    a.stop()
    c.vault.secret = secret
    c.boot()
    world.run(10)
    c.stop()
    assert got(c) == []

    a.boot()
    world.run(10)
    a.stop()
    c.boot()

    world.run(10)
    assert [incoming.id for incoming in c.inbox] == [sent]


def test_a_replaced_key_keeps_its_slots_and_its_mail_in_both_directions(world):
    a, b, c = world.devices
    b.engine.slots.publish("agent", b"bob")
    c.stop()
    send(b, c, b"from b")
    world.run(1)
    b.stop()
    send(a, b, b"for b")
    world.run(1)
    old_sealing_key = b.engine.keyring.public

    world.replace_key(a, b)
    world.run(5)
    b.stop()
    c.boot()

    world.run(limits.REPLACED_KEY_GRACE_S + 100)
    assert (got(b), got(c)) == ([b"for b"], [b"from b"])
    assert values(a) == values(c) == {"agent": b"bob"}
    assert all(value for _, _, value in a.notes)
    assert b.engine.keyring.public != old_sealing_key


def test_revocation_fails_waiting_mail_and_a_namesake_inherits_nothing(world):
    a, b, c = world.devices
    c.engine.slots.publish("agent", b"carol")
    world.run(1)
    c.stop()
    sent = send(b, c)
    world.run(1)

    world.revoke(a, c)
    namesake = world.admit(a, c.name)

    world.run(10)
    assert b.progress[-1] == (sent, "failed", "The device d2 is no longer a member.")
    assert [member.id for member in b.removed] == [c.id]
    assert b.notes[-1] == (c.id, "agent", None)
    assert (got(namesake), values(namesake), held(a, Kind.MAIL)) == ([], {}, 0)


@pytest.mark.parametrize("restarts", [0, 3])
def test_senders_hear_when_a_device_is_restored_to_before_their_mail(world, restarts):
    a, b, c = world.devices
    send(c, b)
    world.run(1)
    backup = b.disk.copy()
    send(a, b)
    b.engine.slots.publish("brief", b"newer than the copy")
    world.run(1)
    a.stop()
    b.stop()

    b.disk.restore(backup)
    for _ in range(restarts + 1):
        b.boot()
        send(c, b)
        world.run(2)
        b.stop()
    b.boot()
    a.boot()

    world.run(10)
    assert (a.forgetful, c.forgetful, problems(b)) == ([b.id], [], [])
    assert values(b) == {"brief": b"newer than the copy"}


def test_a_power_cut_is_not_taken_for_a_lost_memory(world):
    a, b, _ = world.devices
    for _ in range(3):
        send(a, b)
        world.run(1)
        b.cut_power()
        b.boot()
        world.run(20)
    assert (a.forgetful, problems(b), len(b.inbox)) == ([], [], 3)


def test_many_restarts_unseen_are_not_taken_for_a_lost_memory(world):
    a, b, _ = world.devices
    send(a, b)
    world.run(1)
    a.stop()
    for _ in range(limits.REMEMBERED_BOOTS + 1):
        b.stop()
        b.boot()

    a.boot()

    world.run(5)
    assert a.forgetful == []


def test_a_device_restored_with_its_clock_set_back_is_still_reached(world):
    a, _, c = world.devices
    in_a_line(world)
    c.stop()
    c.disk.restore(None)
    c.vault.secret, c.skew_s = None, -3600

    c.boot()
    sent = send(a, c)

    world.run(30)
    assert (states(a, sent)[-1], problems(c)) == ("delivered", [])


def test_clones_that_share_no_neighbour_say_so_and_take_no_mail_until_one_stops():
    with staged(3) as world:
        a, b, c = world.devices
        copy = world.clone(c)
        world.block(lambda one, other: (one, other) in [(a, c), (b, copy)])
        world.run(10)
        assert problems(c) == problems(copy) == ["cloned_identity"]

        send(a, c, b"from a")
        send(b, c, b"from b")
        before = a.bytes_sent
        world.run(100)
        assert got(c) == got(copy) == []
        assert problems(c) == problems(copy) == ["cloned_identity"]
        assert a.bytes_sent - before < 50_000

        copy.stop()
        world.run(40)
        assert (sorted(got(c)), problems(c)) == ([b"from a", b"from b"], [])


def test_a_member_with_an_unusable_sealing_key_harms_only_its_own_mail(world):
    a, b, c = world.devices
    profile = replace(c.engine.profiles.of(c.id), sealing_key=bytes(32))
    c.engine.replica.publish(Kind.PROFILE, "", pack(profile))
    world.run(1)

    send(a, c)
    send(a, b)
    a.stop()

    assert (got(b), got(c)) == ([b"hello"], [])


def test_what_was_said_in_one_mesh_does_not_follow_a_device_into_the_next(world):
    a, b, _ = world.devices
    b.engine.slots.publish("task", b"ours")
    a.engine.slots.publish("brief", b"theirs")
    world.run(1)
    b.stop()
    root = SigningKey.generate()
    appointment = Statement.sign(root, root.public, StatementKind.APPOINT, b.key.public, "b")
    b.roster = Roster(root.public, [appointment])

    b.boot()

    assert (values(b), len(b.removed)) == ({}, 2)
