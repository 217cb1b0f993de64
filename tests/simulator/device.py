"""One simulated device: the real engine and the real roster, on a disk that can fail."""

from random import Random

from mesh.engine import Engine
from mesh.gossip.local import Identity
from tests.simulator.ports import Clock, Disk, SimStore, Vault


class SimDevice:
    def __init__(self, world, name, key, roster):
        self.world = world
        self.name = name
        self.serial = len(world.devices)
        """Tells devices apart, whatever their names and ids."""
        self.key = key
        self.roster = roster
        self.id = roster.members[key.public].id
        self.disk, self.vault = Disk(), Vault()
        self.skew_s = 0.0
        self.ends = {}
        self.bytes_sent = 0
        self.up = False
        self.engine = self.store = self.clock = None

    def __repr__(self):
        return self.name

    def boot(self):
        world = self.world
        self.clock = Clock(world.timeline, self)
        self.store = SimStore(self.disk, self.clock)
        identity = Identity(self.id, self.key, self.roster)
        random = Random(world.random.random())
        self.engine = Engine(identity, self.store, self.vault, self.clock, random)
        self.engine.overlay.changed.connect(lambda: world.network.dial_soon(self))
        self.up = True
        world.on_boot(self)
        self.engine.start()
        world.redial(toward=self)

    def stop(self):
        """As `mesh down` does."""
        self.engine.wind_down()
        self.world.run(2 * Disk.SYNC_S)
        self.crash()

    def crash(self, noticed_after_s=None):
        """As `kill -9` does: whatever was committed survives."""
        self.up, self.clock.stopped = False, True
        for end in list(self.ends.values()):
            end.close(noticed_after_s)

    def cut_power(self):
        """Only what was synced survives, and peers are left with half-open links."""
        self.crash(self.world.network.SILENCE_S)
        self.disk.restore(self.disk.durable)

    def wanted(self):
        return self.engine.overlay.wanted

    def online(self, other):
        return self.engine.routes.next_hop(other.id) is not None

    # Membership. Statements pass over links like everything else, but need no encoding here.

    def learn(self, statements):
        roster = self.world.merged(self.roster, statements)
        if roster is self.roster:
            return
        self.roster = roster
        if self.up:
            self.engine.set_roster(roster)
        for end in list(self.ends.values()):
            peer = end.other.device
            if self.key.public in roster.members and peer.key.public in roster.members:
                self.tell_statements(end)
            else:
                self.tell_statements(end, roster.proof_of_exit(peer.key.public))
                end.close()
        self.world.network.dial_soon(self)

    def tell_statements(self, end, statements=None):
        statements = self.roster.shared.values() if statements is None else statements
        end.send(self.world.parcel(statements))

    def hear_statements(self, message):
        self.learn(self.world.parcels[message])

    def tamper(self, message):
        """What goes on the link in place of `message`. A dishonest device replaces this."""
        return message
