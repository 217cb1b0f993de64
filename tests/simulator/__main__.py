"""Runs the random scenario for many seeds, or replays one."""

import argparse
import sys
from collections import Counter

from tests.simulator import scenario
from tests.simulator.ledger import Broken


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulator", description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=1000, help="how many seeds")
    parser.add_argument("--size", type=int, help="devices (default: 3 to 100, by the seed)")
    options = parser.parse_args()
    totals, sizes, failures = Counter(), [], 0
    for seed in range(options.seed, options.seed + options.count):
        sizes.append(options.size or scenario.size_for(seed))
        try:
            totals += scenario.run(seed, sizes[-1])
        except Broken as broken:
            failures += 1
            print(f"--seed {seed} --count 1 --size {sizes[-1]}: {broken}", flush=True)
        except Exception as error:
            error.add_note(f"Replay with --seed {seed} --count 1 --size {sizes[-1]}")
            raise
    print(f"{len(sizes)} seeds at {min(sizes)} to {max(sizes)} devices, {failures} failed")
    print(", ".join(f"{count:,} {what}" for what, count in sorted(totals.items())))
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
