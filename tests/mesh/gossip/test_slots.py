"""`publish`, on simulated devices."""

from unittest import mock

import pytest

from mesh import limits
from mesh.errors import MeshError
from mesh.gossip.frames import Have, Push
from mesh.gossip.records import Kind
from tests.simulator.stage import in_a_line, inject, overhear, staged, traffic, values


def test_in_a_full_mesh_a_record_crosses_each_of_its_authors_links_and_no_other():
    with staged(6) as world:
        author, *others = world.devices
        crossings = []
        world.network.taps.append(lambda sender, receiver, _: crossings.append(sender))

        author.engine.slots.publish("brief", b"text")

        world.run(1)
        assert all(values(device) == {"brief": b"text"} for device in others)
        assert crossings == [author] * 5


def test_watchers_hear_each_value_and_its_withdrawal_along_a_line(world):
    a, _, c = world.devices
    in_a_line(world)

    for value in (b"one", b"one", b"two", None, None):
        a.engine.slots.publish("brief", value)
        world.run(0.2)

    assert a.notes == c.notes == [(a.id, "brief", value) for value in (b"one", b"two", None)]


def test_a_failing_watcher_stops_neither_the_record_nor_other_watchers(world):
    a, b, _ = world.devices
    heard = []
    b.engine.slots.watch("", lambda note: 1 / 0)
    b.engine.slots.watch("", heard.append)

    a.engine.slots.publish("brief", b"text")

    world.run(1)
    assert (len(heard), values(b)) == (1, {"brief": b"text"})


def test_an_old_value_cannot_outlive_the_short_lived_one_that_replaced_it(world):
    a, b, c = world.devices
    a.engine.slots.publish("task", b"open")
    world.run(1)
    c.stop()
    a.engine.slots.publish("task", b"done", ttl_s=60)
    for device in world.devices:
        device.skew_s = 10 * limits.DAY_S
    world.run(200)

    c.boot()

    world.run(100)
    assert values(a) == values(b) == values(c) == {}


def test_a_flood_stops_at_its_authors_quota_and_crowds_out_nobody(world):
    a, b, c = world.devices
    flood = [c.engine.local.sign(Kind.SLOT, f"flood/{n}", b"") for n in range(20)]

    with mock.patch.object(limits, "MAX_RECORDS_PER_AUTHOR", 5):
        inject(c, b, *(Push(signed.record.wire) for signed in flood))
        for number in range(5):
            a.engine.slots.publish(f"task/{number}", b"")
        a.engine.slots.publish("task/0", b"replacing takes no more room")
        with pytest.raises(MeshError) as refusal:
            a.engine.slots.publish("task/5", b"")
        world.run(1)

    assert refusal.value.code == "quota_exceeded"
    assert (len(values(b, "flood/")), len(values(b, "task/"))) == (5, 5)


def test_a_record_that_one_neighbour_offers_and_withholds_comes_from_another(world):
    a, b, c = world.devices
    records = overhear(world, Kind.SLOT)
    world.network.loss = 1
    a.engine.slots.publish("brief", b"text")
    world.run(0.1)
    world.network.loss = 0

    inject(b, c, Have((records[0].id,)))
    inject(a, c, Have((records[0].id,)))

    assert values(c) == {}
    world.run(limits.FETCH_S + 1)
    assert values(c) == {"brief": b"text"}


def test_anti_entropy_repairs_a_lost_push(world):
    a, b, c = world.devices
    world.network.loss = 1
    a.engine.slots.publish("brief", b"text")
    world.run(1)
    world.network.loss = 0

    world.run(3 * limits.SYNC_S)

    assert values(b) == values(c) == {"brief": b"text"}


def test_a_reconnect_costs_what_was_missed_and_not_the_history(world):
    a, b, c = world.devices
    c.stop()

    def cost_of_missing(count, round_name):
        b.stop()
        for number in range(count):
            a.engine.slots.publish(f"{round_name}/{number}", b"text")
        cost = traffic(world, b.boot, 5)
        assert values(b) == values(a)
        return cost

    with_no_history = cost_of_missing(0, "")
    cost_of_missing(3000, "history")

    assert cost_of_missing(0, "") < with_no_history + 1000 < 5000
    assert cost_of_missing(1, "news") < with_no_history + 3000


def test_a_congested_link_is_not_fed_and_catches_up_afterwards(world):
    a, b, c = world.devices
    a.ends[b].backlog = limits.CONGESTED_BYTES + 1
    world.block(lambda one, other: (one, other) == (b, c))

    for number in range(50):
        a.engine.slots.publish(f"task/{number}", b"text")
    world.run(1)
    assert (len(values(b)), len(values(c))) == (0, 50)

    a.ends[b].backlog = 0
    world.run(1)
    assert len(values(b)) == 50
