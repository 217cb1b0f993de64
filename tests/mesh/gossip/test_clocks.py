"""Clocks that disagree, and clocks that leap."""

import pytest

from mesh import limits
from tests.simulator.stage import call, got, problems, send, states, values

HOUR = 3600
YEAR = 365 * limits.DAY_S


def restart_with_clock_off(device, skew_s):
    device.stop()
    device.skew_s = skew_s
    device.boot()
    device.world.run(5)


@pytest.mark.parametrize("skew_s", [300, -300, 20 * HOUR, -20 * HOUR])
def test_within_a_day_of_skew_short_lived_things_keep_their_whole_life(world, skew_s):
    a, b, c = world.devices
    restart_with_clock_off(a, skew_s)
    c.stop()

    a.engine.slots.publish("from a", b"", ttl_s=60)
    b.engine.slots.publish("from b", b"", ttl_s=60)
    send(a, c, ttl_s=60)
    world.run(58)
    assert len(values(a)) == len(values(b)) == 2
    a.stop()
    c.boot()
    world.run(3)

    assert (values(b), got(c), problems(b)) == ({}, [b"hello"], [])


@pytest.mark.parametrize("skew_s", [YEAR, -YEAR])
def test_with_a_clock_a_year_off_linked_devices_work_and_name_the_clock(world, skew_s):
    a, b, _ = world.devices
    restart_with_clock_off(a, skew_s)

    send(a, b)
    send(b, a)
    a.engine.slots.publish("agent", b"alice")
    outcomes = call(b, a)

    world.run(1)
    assert got(a) == got(b) == [b"hello"]
    assert (values(b), outcomes) == ({"agent": b"alice"}, [b"?"])
    ((code, message),) = b.engine.problems()
    assert code == "clock_skew"
    assert f"d0 is 365.0 days {'ahead of' if skew_s > 0 else 'behind'}" in message


def test_a_clock_that_leaps_ahead_by_mistake_destroys_nothing(world):
    a, b, c = world.devices
    c.stop()
    sent = send(a, c)
    b.engine.slots.publish("plan", b"", ttl_s=limits.DAY_S)
    world.run(60)

    restart_with_clock_off(a, YEAR)
    world.run(2 * limits.DOUBT_S)

    assert (states(a, sent), values(a)) == (["carried"], {"plan": b""})


def test_a_device_that_is_alone_believes_a_leap_after_an_hour(world):
    a, b, c = world.devices
    b.stop()
    c.stop()
    sent = send(a, c)
    world.run(60)

    restart_with_clock_off(a, YEAR)
    world.run(limits.DOUBT_S - 100)
    assert states(a, sent) == []
    world.run(200)
    assert states(a, sent) == ["expired"]


def test_a_slot_still_advances_after_the_clock_is_set_back(world):
    a, b, _ = world.devices
    a.engine.slots.publish("brief", b"earlier")
    send(a, b, b"earlier")
    world.run(1)
    restart_with_clock_off(a, -HOUR)

    a.engine.slots.publish("brief", b"later")
    send(a, b, b"later")

    world.run(1)
    assert values(b) == {"brief": b"later"}
    assert [(incoming.payload, incoming.late) for incoming in b.inbox][1] == (b"later", False)


def test_mail_sent_just_after_a_weekend_off_has_its_whole_life(world):
    a, _, c = world.devices
    world.run(60)
    for device in world.devices:
        device.stop()
        device.skew_s = 3 * limits.DAY_S
    a.boot()
    sent = send(a, c, ttl_s=limits.DAY_S)
    world.devices[1].boot()
    world.run(HOUR)

    c.boot()
    world.run(10)
    assert (states(a, sent), got(c)) == (["carried", "delivered"], [b"hello"])


def test_a_slot_written_before_any_peer_confirms_the_date_keeps_its_whole_life(world):
    a, b, _ = world.devices
    world.run(60)
    a.stop()
    for device in world.devices:
        device.skew_s = 3 * limits.DAY_S
    a.boot()

    a.engine.slots.publish("plan", b"", ttl_s=HOUR)

    world.run(200)
    assert values(a) == values(b) == {"plan": b""}
