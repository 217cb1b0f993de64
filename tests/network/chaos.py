"""Five real nodes exchange mail while they are killed, partitioned and losing packets.

    python -m tests.network.chaos [--messages 10000] [--kills 100] [--loss 20] [--seed N]

Every send that returned must arrive exactly once. A send that was cut off may arrive, but not
twice. The seed fixes the faults and the mail, though not how they interleave.
"""

import argparse
import random
import shutil
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from mesh.errors import MeshError
from tests.network import mail
from tests.support.netns import Lab, all_online, found_mesh
from tests.support.nodes import Nodes

NAMES = "abcde"
CUT_OFF = ("not_running", "no_answer")
PATIENCE_S = 120
"""How long the healed mesh may go without delivering anything that is owed."""


@dataclass
class Outcome:
    returned: set = field(default_factory=set)
    """Mail is a (sender, recipient, body)."""
    cut_off: set = field(default_factory=set)
    arrived: Counter = field(default_factory=Counter)
    arrived_under_faults: int = 0
    kills: int = 0
    partitions: int = 0
    catch_up_s: float = 0

    def faults(self):
        kinds = {
            "lost": self.returned - self.arrived.keys(),
            "doubled": {each for each, times in self.arrived.items() if times > 1},
            "never sent": self.arrived.keys() - self.returned - self.cut_off,
        }
        return {kind: sorted(found) for kind, found in kinds.items() if found}


class Soak:
    def __init__(self, lab, nodes, seed):
        self.lab = lab
        self.chance = random.Random(seed)
        self.outcome = Outcome()
        lan = lab.lan()
        self.nodes = [lan.node(nodes, name) for name in NAMES]
        self.read_up_to = dict.fromkeys(NAMES, 0)
        found_mesh(*self.nodes)
        mail.introduce(*self.nodes)

    def run(self, messages, kills, loss):
        for node in self.nodes:
            node.host.lose(loss)
        for kill in range(kills):
            self.round(range(messages * kill // kills, messages * (kill + 1) // kills))
        self.outcome.arrived_under_faults = len(self.outcome.arrived)

        healed_at = time.monotonic()
        self.lab.partition([node.host for node in self.nodes])
        for node in self.nodes:
            node.host.lose(0)
        self.catch_up()
        self.outcome.catch_up_s = time.monotonic() - healed_at
        self.flush()
        return self.outcome

    def round(self, numbers):
        """One kill, at a random moment in a stream of mail, and now and then a new partition."""
        if self.outcome.kills == 0 or self.chance.random() < 0.25:
            self.repartition()
        victim = self.chance.choice(self.nodes)
        moment_s = self.chance.uniform(0, len(numbers) * 0.004)
        chance = random.Random(self.chance.random())
        with ThreadPoolExecutor(1) as pool:
            sending = pool.submit(lambda: [self.send(number, chance) for number in numbers])
            time.sleep(moment_s)
            victim.kill()
            self.outcome.kills += 1
            victim.up()
            sending.result()
        self.collect()
        if self.outcome.kills % 10 == 0:
            sent, arrived = len(self.outcome.returned), len(self.outcome.arrived)
            print(f"{self.outcome.kills} kills: {sent:,} sent, {arrived:,} arrived", flush=True)

    def repartition(self):
        hosts = self.chance.sample([node.host for node in self.nodes], len(self.nodes))
        healed = self.outcome.partitions and self.chance.random() < 0.4
        cut = 0 if healed else self.chance.choice([1, 2])
        self.lab.partition(hosts[:cut], hosts[cut:])
        self.outcome.partitions += bool(cut)

    def send(self, number, chance):
        """Goes on until one send has returned. The pauses spread mail over the kill and restart."""
        while True:
            time.sleep(0.005)
            sender, recipient = chance.sample(self.nodes, 2)
            padding = "x" * chance.choice([0, 100, 100, 2000])
            body = f"{number} {chance.getrandbits(64):x} {padding}"
            letter = (sender.name, recipient.name, body)
            try:
                mail.send(sender, recipient, body)
            except MeshError as error:
                if error.code not in CUT_OFF:
                    raise
                if error.code == "no_answer":
                    self.outcome.cut_off.add(letter)
            else:
                return self.outcome.returned.add(letter)

    def collect(self):
        for node in self.nodes:
            more = True
            while more:
                since = self.read_up_to[node.name]
                page = node.call("get_inbox", who=node.name, since_event_id=since, limit=200)
                self.read_up_to[node.name], more = page["last_event_id"], page["has_more"]
                self.outcome.arrived.update(
                    (message["from_device"], node.name, message["body"])
                    for message in page["messages"]
                )

    def catch_up(self):
        owed, progress_at = None, time.monotonic()
        while owed != 0 and time.monotonic() - progress_at < PATIENCE_S:
            time.sleep(0.2)
            self.collect()
            before, owed = owed, len(self.outcome.returned - self.outcome.arrived.keys())
            if owed != before:
                progress_at = time.monotonic()

    def flush(self):
        """Sends one more letter down every path, then reads all mail again from the start.

        That brings out a late second copy, and mail that a node showed and then lost in a kill.
        """
        all_online(*self.nodes)
        for sender in self.nodes:
            for recipient in self.nodes:
                if recipient is not sender:
                    mail.send(sender, recipient, "last")
                    self.outcome.returned.add((sender.name, recipient.name, "last"))
        self.catch_up()
        self.outcome.arrived.clear()
        self.read_up_to = dict.fromkeys(NAMES, 0)
        self.collect()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--messages", type=int, default=10_000)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--loss", type=int, default=20, help="percent of packets, each way")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    args = parser.parse_args()

    print(f"seed {args.seed}", flush=True)
    began, folder = time.monotonic(), tempfile.mkdtemp(prefix="mesh-chaos-")
    with Lab() as lab, Nodes(folder) as nodes:
        outcome = Soak(lab, nodes, args.seed).run(args.messages, args.kills, args.loss)
    print(
        f"{len(outcome.returned):,} sends returned and {len(outcome.cut_off)} were cut off, "
        f"under {outcome.kills} kills, {outcome.partitions} partitions and {args.loss}% loss, "
        f"in {time.monotonic() - began:.0f} s.\n"
        f"{outcome.arrived_under_faults:,} arrived while the faults lasted, and the rest "
        f"within {outcome.catch_up_s:.1f} s of their end."
    )
    for kind, letters in outcome.faults().items():
        print(f"{len(letters)} {kind}:", *(f"{letter!r:.40}" for letter in letters[:20]), sep="\n")
    if outcome.faults():
        raise SystemExit(f"The nodes' databases and logs are kept in {folder}.")
    shutil.rmtree(folder)
    print("Every send that returned arrived exactly once.")


if __name__ == "__main__":
    main()
