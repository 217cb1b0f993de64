"""Shows that a large mesh converges, and what each change then costs a device.

python -m tests.simulator.scale [DEVICES]
"""

import gc
import sys

from tabulate import tabulate

from mesh import limits
from mesh.gossip.records import Kind
from tests.simulator import World


def converged(world):
    def digests(device):
        return [device.engine.replica.table.digest(f"{kind:x}") for kind in Kind]

    first, *others = [device for device in world.devices if device.up]
    expected = digests(first)
    return all(device.online(first) and digests(device) == expected for device in others)


def measure(world, what, changes, action):
    began, before = world.now, [device.bytes_sent for device in world.devices]
    action()
    world.run(0.1)
    world.run_until(lambda: converged(world), step_s=0.1)
    sent = [device.bytes_sent - was for device, was in zip(world.devices, before, strict=True)]
    mean = sum(sent) / len(sent)
    return [what, world.now - began, mean, max(sent), mean / changes]


def publish(world, count):
    for number in range(count):
        world.random.choice(world.devices).engine.slots.publish(f"{count}/{number}", bytes(200))


def measurements(world):
    size, one = len(world.devices), world.devices[-1]

    def stop_one():
        one.stop()
        world.run_until(lambda: not world.devices[0].online(one))
        world.run(limits.OVERLAY_S)  # for the others to look for it

    def start_one():
        one.boot()
        world.run_until(lambda: world.devices[0].online(one))

    yield measure(world, f"{size} devices start at once", size, lambda: None)
    yield measure(world, "their first minute", 1, lambda: world.run(70))
    for count in (1, 10, 100):
        yield measure(world, f"{count} slots change", count, lambda n=count: publish(world, n))
    yield measure(world, "a quiet minute", 1, lambda: world.run(60))
    yield measure(world, "a device stops, and is missed", 1, stop_one)
    yield measure(world, "it starts again", 1, start_one)


def main():
    gc.set_threshold(100_000)  # a thousand devices are millions of objects, and little garbage
    with World(0, int(sys.argv[1]) if sys.argv[1:] else 1000) as world:
        world.network.delay_s = (0.005, 0.015)
        rows = list(measurements(world))
        headings = ["Event", "Seconds", "Bytes sent: mean", "most", "mean for each change"]
        print(tabulate(rows, headings, "github", floatfmt=("", ".1f", ",.0f", ",.0f", ",.0f")))
        print(f"At most {max(len(device.ends) for device in world.devices)} links on a device.")


if __name__ == "__main__":
    main()
