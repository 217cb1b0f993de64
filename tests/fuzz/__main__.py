"""Fuzzes decoders. It fails on a crash, on a hang, or if memory keeps growing."""

import argparse
import signal
import time
from contextlib import closing
from random import Random

import psutil

from tests.fuzz.targets import TARGETS

HANG_CPU_S = 5
MAX_GROWTH_MB = 200


def _hang(*_):
    raise SystemExit(f"One input took over {HANG_CPU_S} s of CPU time.")


def fuzz(name, seed, seconds):
    process, began, count = psutil.Process(), time.process_time(), 0
    deadline, before, growth_mb = time.monotonic() + seconds, process.memory_info().rss, 0
    with closing(TARGETS[name](Random(seed))) as inputs:
        while time.monotonic() < deadline:
            signal.setitimer(signal.ITIMER_VIRTUAL, HANG_CPU_S)
            next(inputs)
            count += 1
            if count % 100 == 0:
                growth_mb = max(growth_mb, (process.memory_info().rss - before) / 1e6)
                assert growth_mb < MAX_GROWTH_MB, f"memory grew by {growth_mb:.0f} MB"
    cpu_s = time.process_time() - began
    print(f"{name}: {count:,} inputs, {cpu_s:.0f} s of CPU, memory grew {growth_mb:.0f} MB")


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("--target", choices=TARGETS, help="default: each in turn")
    parser.add_argument("--seconds", type=float, default=600, help="for each target")
    parser.add_argument("--seed", type=int, default=1, help="the same seed gives the same inputs")
    options = parser.parse_args()
    signal.signal(signal.SIGVTALRM, _hang)
    for name in [options.target] if options.target else TARGETS:
        fuzz(name, options.seed, options.seconds)


if __name__ == "__main__":
    main()
