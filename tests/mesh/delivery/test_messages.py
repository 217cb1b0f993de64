"""`send`, on simulated devices."""

from contextlib import suppress
from unittest import mock

import pytest

from mesh import limits
from mesh.codec import pack
from mesh.delivery.formats import Receipt
from mesh.delivery.inbox import Incoming
from mesh.errors import MeshError
from mesh.gossip.frames import Direct, Push
from mesh.gossip.records import Kind
from tests.simulator.stage import got, held, in_a_line, inject, overhear, problems, send, states

DAY = limits.DAY_S


def test_a_message_takes_one_crossing_and_troubles_no_third_device(world):
    a, b, c = world.devices
    world.network.delay_s = (0.05, 0.05)
    hearers = set()
    world.network.taps.append(lambda sender, receiver, message: hearers.add(receiver))

    sent = send(a, b)

    world.run(0.051)
    assert b.inbox == [Incoming(sent, a.id, b"hello", False)]
    world.run(10)
    assert states(a, sent) == ["delivered"]
    assert c not in hearers


def test_a_send_that_is_rolled_back_never_leaves_nor_holds_up_its_lane(world):
    a, b, _ = world.devices

    with suppress(KeyError), a.store.transaction():
        send(a, b, b"undone")
        raise KeyError
    send(a, b, b"kept")

    world.run(1)
    assert got(b) == [b"kept"]


def test_mail_passes_through_a_relay_without_being_stored(world):
    a, _, c = world.devices
    in_a_line(world)

    sent = send(a, c)

    world.run(10)
    assert (got(c), states(a, sent)) == ([b"hello"], ["delivered"])
    assert [held(device, Kind.RECEIPT) for device in world.devices] == [0, 0, 0]


def test_carried_mail_survives_its_sender_and_a_power_cut_at_the_carrier(world):
    a, b, c = world.devices
    c.stop()
    world.run(1)
    sent = send(a, c)
    world.run_until(lambda: states(a, sent) == ["carried"], step_s=0.001)
    a.crash()
    b.cut_power()
    b.boot()
    c.boot()

    world.run(20)
    assert got(c) == [b"hello"]
    assert held(b, Kind.MAIL) == held(c, Kind.MAIL) == 0

    c.stop()
    a.boot()
    world.run(20)
    assert states(a, sent) == ["carried", "delivered"]
    assert held(a, Kind.MAIL) == held(b, Kind.MAIL) == 0


def test_mail_sent_down_a_half_open_link_is_handed_to_carriers_on_stopping(world):
    a, b, c = world.devices
    c.cut_power()
    send(a, c)
    world.run(0.1)

    a.stop()

    world.run(1)
    assert held(b, Kind.MAIL) == 1


def test_mail_with_nobody_to_carry_it_stays_queued_and_goes_after_a_restart(world):
    a, b, c = world.devices
    b.stop()
    c.stop()
    world.run(1)
    sent = send(a, c)
    world.run(60)
    a.crash()
    assert states(a, sent) == []

    a.boot()
    c.boot()

    world.run(1)
    assert (got(c), states(a, sent)) == ([b"hello"], ["delivered"])


def test_a_long_backlog_comes_from_a_carrier_in_order(world):
    a, _, c = world.devices
    c.stop()
    world.run(1)
    payloads = [b"%d" % number for number in range(1500)]
    for payload in payloads:
        send(a, c, payload)
    world.run(1)
    a.crash()

    c.boot()

    world.run(1)
    assert got(c) == payloads
    assert not any(incoming.late for incoming in c.inbox)


@pytest.mark.parametrize(("delay_s", "order"), [(4, [1, 2]), (6, [2, 1])])
def test_a_message_waits_five_seconds_for_its_predecessor(world, delay_s, order):
    a, b, _ = world.devices
    mail = overhear(world, Kind.MAIL)
    world.network.loss = 1
    send(a, b, b"\1", lane="one")
    send(a, b, b"\2", lane="one")
    send(a, b, b"\0", lane="another")
    world.run(0.1)
    a.crash()
    world.network.loss = 0
    first, second, unrelated = mail
    relay = world.devices[2]

    inject(relay, b, Direct(0, second.wire), Direct(0, unrelated.wire))
    world.run(delay_s)
    inject(relay, b, Direct(0, first.wire))

    assert got(b) == [bytes([number]) for number in (0, *order)]
    assert [incoming.late for incoming in b.inbox] == [False, False, order == [2, 1]]


def test_expired_mail_is_reported_and_taken_back_from_carriers(world):
    a, _, c = world.devices
    c.stop()
    sent = send(a, c, ttl_s=10)
    world.run(11)

    c.boot()

    world.run(20)
    assert (got(c), states(a, sent)) == ([], ["carried", "expired"])


def test_a_late_receipt_corrects_an_expiry(world):
    a, _, c = world.devices
    c.stop()
    sent = send(a, c, ttl_s=10)
    world.run(1)
    world.partition([a])
    c.boot()
    world.run(20)

    world.heal()

    world.run(5)
    assert states(a, sent) == ["carried", "expired", "delivered"]


@pytest.mark.parametrize(
    ("error", "reason"),
    [
        (MeshError("not_allowed", "Not here."), "Not here."),
        (ValueError("private"), "could not make sense"),
        (KeyError("private"), "failed on the message"),
    ],
)
def test_a_handler_that_raises_is_undone_and_the_sender_hears_why(world, error, reason):
    a, b, _ = world.devices

    def refuse(incoming):
        b.store.execute("INSERT INTO notes VALUES ('half done', x'00')")
        raise error

    b.engine.inbox.handlers["mail"] = refuse
    send(a, b)

    world.run(1)
    ((_, state, told),) = a.progress
    assert state == "failed"
    assert reason in told
    assert b.engine.local.recall("half done", None) is None


def test_mail_for_a_full_disk_is_not_confirmed_and_arrives_once_there_is_room(world):
    a, b, _ = world.devices
    b.store.execute("CREATE TABLE kept (payload)")
    b.engine.inbox.handlers["mail"] = lambda m: b.store.execute(
        "INSERT INTO kept VALUES (?)", (m.payload,)
    )
    b.store.execute("PRAGMA max_page_count = 1")
    sent = send(a, b, bytes(100_000))
    world.run(30)
    assert "delivered" not in states(a, sent)
    assert problems(b) == ["storage_unavailable"]

    b.store.execute("PRAGMA max_page_count = 100000")

    world.run(200)
    assert states(a, sent)[-1] == "delivered"
    assert (len(b.store.all("SELECT * FROM kept")), problems(b)) == (1, [])


def test_a_carrier_can_neither_confirm_mail_nor_sign_it_as_its_own(world):
    a, b, c = world.devices
    mail = overhear(world, Kind.MAIL)
    world.block(lambda one, other: (one, other) == (a, c))
    b.tamper = lambda message: None
    sent = send(a, c)
    world.run(0.1)
    body, sign = mail[0].body, b.engine.local.sign
    b.tamper = lambda message: message

    receipt = sign(Kind.RECEIPT, f"{a.id}/x", pack(Receipt(bytes(8), 1, 1, ((sent, None),))))
    inject(b, a, Direct(0, receipt.record.wire), Push(receipt.record.wire))
    inject(b, c, Direct(0, sign(Kind.MAIL, body.slot, body.value).record.wire))

    assert (states(a, sent), c.inbox) == ([], [])
    assert c.engine.local.dropped["bad_seal"] == 1


def test_a_large_message_on_a_slow_link_is_sent_once(world):
    a, b, _ = world.devices
    world.network.delay_s = (8, 8)
    mail = overhear(world, Kind.MAIL)

    sent = send(a, b, bytes(2 * limits.MIB))

    world.run(60)
    assert (len(mail), states(a, sent)) == (1, ["delivered"])


def test_a_full_queue_refuses_more(world):
    a, _, c = world.devices
    c.stop()
    with mock.patch.object(limits, "MAX_QUEUED_MESSAGES", 2):
        send(a, c)
        send(a, c)
        with pytest.raises(MeshError, match="2 messages are already waiting for d2"):
            send(a, c)


def test_mail_beyond_what_carriers_will_hold_waits_at_its_sender(world):
    a, b, c = world.devices
    c.stop()
    with mock.patch.object(limits, "MAX_RECORDS_PER_AUTHOR", 2):
        for number in range(5):
            send(a, c, bytes([number]))
        world.run(5)
        assert held(b, Kind.MAIL) == 2
        c.boot()
        world.run(5)
    assert got(c) == [bytes([number]) for number in range(5)]


def test_all_trace_of_a_message_is_pruned_and_it_still_cannot_be_replayed(world):
    a, b, c = world.devices
    mail = overhear(world, Kind.MAIL)
    c.stop()
    send(a, c)
    world.run(1)
    c.boot()
    world.run(1)

    for device in world.devices:
        device.skew_s = limits.MAX_TTL_S + 3 * DAY
    world.run(200)
    inject(b, c, Direct(0, mail[-1].wire), Push(mail[-1].wire))

    assert got(c) == [b"hello"]
    for device in world.devices:
        assert held(device, Kind.RECEIPT) == 0
        for table in ("seen", "receipted", "outbox"):
            assert device.store.all(f"SELECT * FROM {table}") == []
