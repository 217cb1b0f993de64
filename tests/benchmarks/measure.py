"""Timing that is fair on a noisy machine: rivals take turns, and ratios are taken turn by turn."""

import gc
import statistics
import time
from contextlib import contextmanager

from tabulate import tabulate


def timed(action):
    """A function that runs `action` and returns the seconds that it took."""

    def sample():
        began = time.perf_counter()
        action()
        return time.perf_counter() - began

    return sample


class Stopwatch:
    """Times the steps of a story by name. A name that was never timed has no median."""

    def __init__(self):
        self._seconds = {}

    def __call__(self, name, action):
        began = time.perf_counter()
        result = action()
        self._seconds.setdefault(name, []).append(time.perf_counter() - began)
        return result

    def median_ms(self, name):
        milliseconds = 1000 * statistics.median(self._seconds[name])
        return f"{milliseconds:.2f}" if milliseconds < 10 else f"{milliseconds:,.0f}"


@contextmanager
def _no_collection():
    gc.collect()
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def take_turns(samplers, *, rounds, each):
    """For each sampler's name, a list of samples for each round. A round of warm-up is dropped."""
    taken = {name: [] for name in samplers}
    for number in range(rounds + 1):
        for name in list(samplers)[:: -1 if number % 2 else 1]:
            with _no_collection():
                taken[name].append([samplers[name]() for _ in range(each)])
    return {name: samples[1:] for name, samples in taken.items()}


def percentile(samples, share):
    ordered = sorted(samples)
    return ordered[min(int(len(ordered) * share), len(ordered) - 1)]


def overall(rounds, share=0.5):
    return percentile([sample for samples in rounds for sample in samples], share)


def median_ms(action, count):
    sample = timed(action)
    sample()
    with _no_collection():
        return 1000 * statistics.median(sample() for _ in range(count))


def ratio(larger, smaller, share=0.5):
    """Such as `3.21x (2.9-3.5)`: over all samples, then in the worst and the best round."""
    each = [
        percentile(a, share) / percentile(b, share) for a, b in zip(larger, smaller, strict=True)
    ]
    whole = overall(larger, share) / overall(smaller, share)
    return f"{whole:.2f}x ({min(each):.1f}-{max(each):.1f})"


def show(title, headings, rows):
    print(
        f"\n## {title}\n\n{tabulate(rows, headings, 'github', disable_numparse=True)}", flush=True
    )
