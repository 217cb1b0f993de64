"""Many real engines in one process, on a virtual clock. A run is a function of its seed.

    with World(seed=1, size=3) as world:
        a, b, c = world.devices
        world.run(1)
        c.crash()
        a.engine.send(c.id, "topic", b"hello", ttl_s=60)

`python -m tests.simulator --help` runs the random scenario.
"""

from tests.simulator.device import SimDevice
from tests.simulator.world import World

__all__ = ["SimDevice", "World"]
