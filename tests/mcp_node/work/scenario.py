"""Random claims and leases under random faults. For a long run:

python -m tests.mcp_node.work.scenario 1000
"""

import sys
from collections import Counter
from functools import partial
from itertools import combinations

from mcp_node.work.events import Closed, Conflict, Hold, derived_id
from tests.mcp_node.work.simulation import TEAM, simulated

LEASED = ["path:src/**", "path:src/a.py", "path:src/b.py", "path:**/b.*", "db:orders"]
LAST_TASK = "task:last"
STEPS = 40


class Scenario:
    def __init__(self, world):
        self.world, self.random = world, world.random
        self.knew = {}
        """For each hold, the teammates that its device knew of when it first asked."""
        self.amnesiac = set()
        """Devices that lost commits to a power cut. The promise does not cover what they forgot."""
        self.tally = Counter()

    @property
    def up(self):
        return [device for device in self.world.devices if device.up]

    def run(self):
        self.world.network.delay_s = (0.001, self.random.choice([0.002, 0.05, 0.4]))
        self.world.network.reordering = self.random.choice([0, 0.2])
        for _ in range(STEPS):
            self.random.choice([self.race] * 4 + [self.release] * 3 + [self.fault] * 2)()
            for _ in range(4):
                self.world.run(self.random.choice([0.002, 0.05, 0.5, 2]))
                self.check_firm_grants()
        self.last_partition()
        self.world.run(200)
        self.check_settled()
        return self.tally

    def last_partition(self):
        """Everybody claims one task while the mesh is split. When it heals, one of them has it."""
        world = self.world
        world.network.loss = 0
        for device in world.devices:
            if not device.up:
                device.boot()
        sides = {device: self.random.randrange(3) for device in world.devices}
        world.block(lambda one, other: sides[one] != sides[other])
        for device in world.devices:
            device.work.join_team()
            device.work.ask(LAST_TASK, priority=self.random.randint(0, 2))
        world.run(20)
        world.heal()

    def race(self):
        random = self.random
        is_claim, task = random.random() < 0.3, random.choice("ab")
        for device in random.choices(self.up, k=random.randint(1, 4)):
            work = device.work
            work.join_team()
            work.be_active()
            terms = {"name": random.choice(["agent", "other"]), "priority": random.randint(0, 2)}
            if is_claim:
                asking = work.ask(f"task:{task}", **terms)
            else:
                terms |= {"ttl_s": random.choice([5, 20, 3600]), "shared": random.random() < 0.2}
                asking = work.ask(*random.sample(LEASED, random.randint(1, 2)), **terms)
            asking.add_done_callback(partial(self.note, work.teammates()))

    def note(self, knew, asking):
        hold = asking.result()
        self.tally[getattr(hold, "strength", "refused")] += 1
        if isinstance(hold, Hold):
            self.knew[hold.id] = knew

    def release(self):
        work = self.random.choice(self.up).work
        for hold in work.held():
            if self.random.random() < 0.8:
                work.broker.end(TEAM, hold.holder, hold, "released")

    def fault(self):
        world, random = self.world, self.random
        device = random.choice(world.devices)
        match random.choice(["partition", "heal", "heal", "crash", "skew", "loss"]):
            case _ if not device.up:
                device.boot()
            case "partition":
                world.partition(random.sample(world.devices, random.randint(1, 2)))
            case "heal":
                world.network.loss = 0
                world.heal()
            case "crash" if len(self.up) > 1 and random.random() < 0.8:
                device.crash()
            case "crash" if len(self.up) > 1:
                self.amnesiac.add(device.id)
                device.cut_power()
            case "skew":
                device.skew_s = random.choice([-1, 1]) * random.choice([3, 300, 36_000])
            case "loss":
                world.network.loss = 0.1

    def held(self):
        """What each device would tell its own agents that they hold."""
        return [hold for device in self.up for hold in device.work.broker.held_here(TEAM)]

    def check_firm_grants(self):
        firm = [h for h in self.held() if h.was_firm and h.holder.device not in self.amnesiac]
        for a, b in combinations(firm, 2):
            acquainted = any(
                y.holder.device in self.knew.get(x.id, ()) for x, y in ((a, b), (b, a))
            )
            assert not (acquainted and a.collides(b)), f"both are firm: {a} and {b}"

    def check_settled(self):
        held = self.held()
        assert not any(a.collides(b) for a, b in combinations(held, 2)), "an overlap remains"
        assert any(LAST_TASK in hold.resources for hold in held), "nobody kept the task"
        for device in self.world.devices:
            assert {hold.id for hold in device.work.known()} == {h.id for h in held}, "views differ"

        heard = {d.id: [event.body for event in d.past.heard] for d in self.world.devices}
        everything = heard[self.world.devices[0].id]
        holds = {body.id: body for body in everything if isinstance(body, Hold)}
        conflicts = {body.id: body for body in everything if isinstance(body, Conflict)}
        for lost in {
            body.id for body in everything if isinstance(body, Closed) and body.how == "lost"
        }:
            winners = [other for other in holds if derived_id("c", lost, other) in conflicts]
            if not winners and self.amnesiac:
                continue
            self.tally["lost"] += 1
            conflict = conflicts[derived_id("c", lost, winners[0])]
            assert derived_id("c", winners[0], lost) not in conflicts, "each gave way to the other"
            for party in (conflict.first, conflict.second):
                assert conflict in heard[party.device], f"{party} was not told"


def run(seed):
    size = 3 + seed % 4
    with simulated(seed, size, in_team=size - seed % 3) as world:
        return Scenario(world).run()


if __name__ == "__main__":
    total = Counter()
    for seed in range(int(sys.argv[1])):
        print(f"seed {seed}", end="\r", flush=True)
        total += run(seed)
    print(f"\nall held: {dict(total)}")
