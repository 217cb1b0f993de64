"""A minute of everything going wrong at random, then calm, then an audit."""

from contextlib import nullcontext
from random import Random
from unittest import mock

from mesh import limits
from mesh.roster import Kind
from tests.simulator.ledger import Ledger
from tests.simulator.rogue import Rogue
from tests.simulator.world import World

STEPS = 150
# Low enough for a flood to reach, and above what an honest device writes here.
QUOTA = 100


def size_for(seed):
    """From 3 to 100 devices, mostly few."""
    random = Random(seed)
    (sizes,) = random.choices([range(3, 9), range(9, 31), range(31, 101)], [90, 8, 2])
    return 100 if seed % 500 == 499 else random.choice(sizes)


def run(seed, size=None):
    """Returns counts of what happened, or raises `Broken`."""
    ledger = Ledger()
    with (
        mock.patch.multiple(limits, MAX_RECORDS_PER_AUTHOR=QUOTA, REPLACED_KEY_GRACE_S=60),
        World(seed, size or size_for(seed), ledger.attach) as world,
    ):
        Scenario(world, ledger).play()
        ledger.totals["bytes"] = sum(device.bytes_sent for device in world.devices)
    return ledger.totals


class Scenario:
    def __init__(self, world, ledger):
        self.world, self.ledger, self.random = world, ledger, world.random
        self.admin = world.devices[0]
        self.rogue = Rogue(world.devices[-1])
        self.ever_revoked = set()
        self.stolen_admin = None
        world.network.taps.append(ledger.tap)

    def play(self):
        world, random = self.world, self.random
        for device in world.devices:
            device.skew_s = random.choice([0, 0, random.uniform(-0.45, 0.45) * limits.DAY_S])
        world.run(2)
        events = {
            self.send: 30,
            self.call: 8,
            self.write_note: 8,
            self.rogue.misbehave: 12,
            self.fail: 5,
            self.revive: 8,
            self.change_weather: 3,
            self.partition: 3,
            self.rotate: 1,
            self.revoke: 0.7,
            self.replace_key: 0.7,
            self.steal_admin: 0.4,
        }
        for event in random.choices(list(events), list(events.values()), k=STEPS):
            event()
            world.run(random.choice([0.001, 0.03, 0.3, 1.5]) * random.random())
        self.calm_down()
        members = [d for d in self.honest() if d.key.public in self.admin.roster.members]
        self.ledger.audit(members, self.ever_revoked)

    def calm_down(self):
        world, network = self.world, self.world.network
        network.loss = network.reordering = 0
        network.delay_s = (0.001, 0.01)
        world.heal()
        for device in world.devices:
            if not device.up:
                device.boot()
        if self.stolen_admin:
            self.admin.learn([world.statement(world.root, Kind.REVOKE, self.stolen_admin.key)])
        # Real links never lose statements, and a revoked device dials now and then.
        for _ in range(3):
            for device in world.devices:
                for end in device.ends.values():
                    device.tell_statements(end)
            world.redial()
            world.run(limits.OVERLAY_S)
        for _ in range(5):
            self.rogue.misbehave()
            world.run(1)
        world.run(limits.REPLACED_KEY_GRACE_S + 2 * limits.SWEEP_S)

    # Choosing

    def honest(self):
        return [device for device in self.world.devices if device is not self.rogue.device]

    def running(self):
        return self.random.choice([device for device in self.honest() if device.up] or [None])

    def pair(self):
        # A few devices do most of the talking, so that lanes fill.
        if device := self.random.choice([self.running(), self.admin if self.admin.up else None]):
            known = [d for d in self.honest() if d.id != device.id and device.roster.member(d.id)]
            if known:
                yield device, self.random.choice(known[: self.random.choice([2, 100])])

    def ordinary_member(self):
        spared = (self.admin, self.stolen_admin)
        members = [d for d in self.world.devices if d.key.public in self.admin.roster.members]
        return self.random.choice([d for d in members if d not in spared] or [None])

    # Events

    def send(self):
        for device, to in self.pair():
            # Those of one transaction leave as a bundle.
            with self.random.choice([device.store.transaction(), nullcontext()]):
                for _ in range(self.random.randint(1, 3)):
                    self.ledger.send(device, to, self.random.choice("ab"))
            if self.random.random() < 0.1 and to.up:
                # The moment at which a receipt could outrun the disk.
                self.world.run(self.random.uniform(0.02, 0.04))
                to.cut_power()

    def call(self):
        for device, to in self.pair():
            self.ledger.call(device, to)

    def write_note(self):
        if device := self.running():
            self.ledger.write_note(device, self.random.randrange(3), self.random.random() < 0.2)

    def fail(self):
        if device := self.running():
            self.random.choice([device.stop, device.crash, device.cut_power])()

    def revive(self):
        if down := [device for device in self.world.devices if not device.up]:
            self.random.choice(down).boot()

    def change_weather(self):
        network = self.world.network
        network.loss = self.random.choice([0, 0, 0.05, 0.2])
        network.reordering = self.random.choice([0, 0.3])
        network.delay_s = (0.001, self.random.choice([0.002, 0.05, 0.5]))

    def partition(self):
        devices = self.world.devices
        side = self.random.sample(devices, self.random.randint(1, len(devices) // 2))
        match self.random.randrange(3):
            case 0:
                self.world.heal()
            case 1:
                self.world.partition(side)
            case 2:
                # The two sides meet only through the rogue.
                bridge = self.rogue.device
                self.world.block(
                    lambda a, b: a in side and b not in side and bridge not in (a, b),
                )

    def rotate(self):
        if device := self.running():
            device.engine.keyring.rotate()

    def revoke(self):
        if device := self.ordinary_member():
            self.ever_revoked.add(device.id)
            self.world.revoke(self.admin, device)
            self.rogue.stolen_keys += [] if device is self.rogue.device else [device.key]
            self.world.admit(self.admin, device.name)

    def replace_key(self):
        device = self.ordinary_member()
        if device and device is not self.rogue.device and device.id not in self.ever_revoked:
            old = device.key
            self.world.replace_key(self.admin, device)
            self.rogue.stolen_keys.append(old)

    def steal_admin(self):
        """A second admin is stolen and revokes someone. The root undoes it in the end."""
        if self.stolen_admin is None and (thief := self.ordinary_member()):
            world, self.stolen_admin = self.world, thief
            appointment = world.statement(world.root, Kind.APPOINT, thief.key, thief.name)
            self.admin.learn([appointment])
            thief.learn([appointment])
            self.ever_revoked.add(thief.id)
            if victim := self.ordinary_member():
                self.ever_revoked.add(victim.id)
                world.revoke(thief, victim)
