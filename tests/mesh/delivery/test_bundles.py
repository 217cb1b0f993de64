"""Messages that share a seal and a signature."""

from unittest import mock

import pytest

from mesh import limits
from mesh.gossip import frames
from mesh.gossip.frames import Direct, Push
from mesh.gossip.records import Kind
from tests.simulator.stage import got, in_a_line, inject, overhear, send, staged, states


def burst(sender, recipient, payloads):
    with sender.store.transaction():
        return [send(sender, recipient, payload) for payload in payloads]


def lost_bundle(world, sender, recipient):
    bundled = overhear(world, Kind.BUNDLE)
    world.network.loss = 1
    burst(sender, recipient, [b"1", b"2"])
    world.network.loss = 0
    (record,) = bundled
    return record


@pytest.mark.parametrize(
    ("count", "size", "bundles"),
    [(3, 10, 1), (2 * limits.BUNDLE_MESSAGES, 10, 2), (4, limits.BUNDLE_BYTES // 2, 2)],
)
def test_a_burst_arrives_in_order_in_bundles_of_bounded_size(world, count, size, bundles):
    a, b, _ = world.devices
    singly, bundled = overhear(world, Kind.MAIL), overhear(world, Kind.BUNDLE)
    payloads = [bytes([number]) * size for number in range(count)]

    ids = burst(a, b, payloads)

    world.run(1)
    assert (got(b), len(singly), len(bundled)) == (payloads, 0, bundles)
    assert [states(a, each) for each in ids] == [["delivered"]] * count


def test_a_lone_message_leaves_with_its_commit_and_one_after_a_burst_soon(world):
    a, b, _ = world.devices
    singly = overhear(world, Kind.MAIL)
    send(a, b)
    send(a, b)
    assert len(singly) == 2

    burst(a, b, [b"1", b"2"])
    send(a, b)
    assert len(singly) == 2
    world.run(2.1 * limits.GATHER_S)
    assert len(singly) == 3


def test_a_lost_bundle_comes_by_a_carrier_and_a_late_one_has_no_second_effect(world):
    a, b, _ = world.devices
    record = lost_bundle(world, a, b)
    world.run(10)
    assert got(b) == [b"1", b"2"]

    inject(a, b, Direct(0, record.wire))
    assert got(b) == [b"1", b"2"]


def test_no_other_member_can_pass_a_bundle_on_or_sign_it_as_its_own(world):
    a, b, c = world.devices
    record = lost_bundle(world, a, b)

    stolen = c.engine.local.sign(Kind.BUNDLE, record.body.slot, record.body.value).record
    inject(c, b, Direct(0, record.wire), Push(record.wire), Direct(0, stolen.wire))

    assert got(b) == []
    assert b.engine.local.dropped == {"relayed_bundle": 1, "unknown_kind": 1, "bad_seal": 1}


def test_a_device_beyond_a_relay_gets_single_messages(world):
    a, _, c = world.devices
    in_a_line(world)
    burst(a, c, [b"1", b"2"])
    world.run(0.1)
    assert got(c) == [b"1", b"2"]


def test_a_neighbour_that_speaks_version_1_gets_single_messages():
    with mock.patch.object(frames, "VERSION", 1), staged(2) as world:
        a, b = world.devices
        singly = overhear(world, Kind.MAIL)
        burst(a, b, [b"1", b"2"])
        world.run(0.1)
        assert (got(b), len(singly)) == ([b"1", b"2"], 2)
