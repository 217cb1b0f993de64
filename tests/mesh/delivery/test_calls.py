"""`call`, on simulated devices."""

from unittest import mock

import pytest

from mesh import limits
from mesh.errors import MeshError
from mesh.gossip.frames import Direct
from mesh.gossip.records import Kind
from tests.simulator.stage import call, in_a_line, inject, overhear, staged


def test_a_call_is_relayed_over_several_hops_and_nobody_on_the_way_can_read_it():
    with staged(5) as world:
        in_a_line(world)
        seen = []
        world.network.taps.append(lambda sender, receiver, message: seen.append(message))

        outcomes = call(world.devices[0], world.devices[4], b"swordfish")

        world.run(0.1)
        assert outcomes == [b"swordfish"]
        assert b"swordfish" not in b"".join(seen)


def test_a_relay_can_neither_repeat_a_request_nor_pass_off_an_old_reply(world):
    a, b, c = world.devices
    requests, replies = overhear(world, Kind.CALL), overhear(world, Kind.REPLY)
    call(a, c, b"first")
    world.run(1)

    inject(b, c, Direct(0, requests[0].wire))
    for device in (a, c):
        device.stop()
        device.boot()
    world.run(5)
    inject(b, c, Direct(0, requests[0].wire))
    assert c.asked == [b"first"]

    c.engine.calls.handlers["echo"] = lambda *_: None
    outcomes = call(a, c, b"second")
    inject(b, a, Direct(0, replies[0].wire))
    assert outcomes == []


def test_a_call_whose_reply_is_lost_with_its_link_is_answered_and_runs_once(world):
    a, b, _ = world.devices

    def answer_as_the_link_breaks(caller, payload, reply):
        b.asked.append(payload)
        reply(payload)
        b.ends[a].close()

    b.engine.calls.handlers["echo"] = answer_as_the_link_breaks
    outcomes = call(a, b)

    world.run(2)
    assert outcomes == b.asked == [b"?"]


def test_an_open_call_fails_as_soon_as_the_callee_is_known_to_be_gone(world):
    a, b, _ = world.devices
    b.engine.calls.handlers["echo"] = lambda *_: b.crash()

    outcomes = call(a, b)

    world.run(0.2)
    assert [error.code for error in outcomes] == ["unreachable"]
    with pytest.raises(MeshError, match="d1 is offline"):
        call(a, b)


def test_a_greedy_caller_is_refused_and_others_are_not(world):
    a, b, c = world.devices
    b.engine.calls.handlers["echo"] = lambda caller, payload, reply: b.asked.append(caller.name)

    with mock.patch.object(limits, "MAX_OPEN_CALLS", 2):
        *_, third = [call(a, b) for _ in range(3)]
        call(c, b)
        world.run(1)

    assert sorted(b.asked) == ["d0", "d0", "d2"]
    assert "too many" in third[0].message
