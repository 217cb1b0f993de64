"""Who is online, and which links a mesh keeps."""

from mesh import limits
from tests.simulator.stage import got, in_a_line, send, staged, traffic, values


def test_a_device_behind_a_relay_goes_offline_once_and_comes_back(world):
    a, b, c = world.devices
    a.presence.clear()
    in_a_line(world)
    assert (a.engine.routes.next_hop(c.id).id, a.presence) == (b.id, [])
    assert {frozenset(pair) for pair in a.engine.routes.links()} == {
        frozenset((a.id, b.id)),
        frozenset((b.id, c.id)),
    }

    c.crash()
    world.run(1)
    assert (a.online(c), a.presence) == (False, [c.id])

    c.boot()
    world.run(1)
    assert (a.online(c), a.presence) == (True, [c.id, c.id])


def test_a_large_mesh_keeps_few_links_and_a_message_costs_what_it_does_among_three():
    def cost_of_a_message(world):
        a = world.devices[0]
        b = next((device for device in world.devices[1:] if device not in a.ends), world.devices[1])
        send(a, b)
        world.run(1)
        assert b in a.ends
        cost = traffic(world, lambda: send(a, b), 1)
        assert len(got(b)) == 2
        return cost

    with staged(3) as world:
        among_three = cost_of_a_message(world)
    with staged(40) as world:
        assert max(len(device.ends) for device in world.devices) <= 6
        assert cost_of_a_message(world) == among_three
        world.devices[0].engine.slots.publish("agent", b"alice")
        world.run(1)
        assert all(values(device) for device in world.devices)


def test_the_few_devices_that_are_on_in_a_large_mesh_find_each_other():
    with staged(40) as world:
        awake = sorted(world.devices, key=lambda device: device.id)[::13][:3]
        for device in world.devices:
            if device not in awake:
                device.crash()

        world.run(10 * limits.OVERLAY_S)

        for _ in range(6):
            assert all(a is b or a.online(b) for a in awake for b in awake)
            world.run(limits.OVERLAY_S)


def test_a_device_that_returns_to_a_large_mesh_is_not_dialled_by_everyone():
    with staged(60) as world:
        away = world.devices[-1]
        away.stop()
        world.run(3 * limits.OVERLAY_S)
        away.boot()
        world.run(1)
        assert len(away.ends) < 20
        world.run_until(lambda: all(device.online(away) for device in world.devices[:-1]))
