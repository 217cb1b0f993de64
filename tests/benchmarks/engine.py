"""What `send` and `call` cost beneath MCP, and whether a long history changes that.

    python -m tests.benchmarks.engine

Both devices run in this one process and thread, so each figure is the sum of both sides' work.
"""

import asyncio
import tempfile
import time
from pathlib import Path

import psutil

from mesh.crypto import SigningKey
from mesh.gossip.fields import NEVER
from tests.benchmarks.measure import median_ms, percentile, show
from tests.support.devices import Devices, until

PAYLOAD = bytes(400)
HISTORY = 1_000_000
BACKLOG = 10_000


class Arrivals:
    """Counts the messages that reach a device, and lets a task wait for a number of them."""

    def __init__(self, device):
        self.count, self._event = 0, asyncio.Event()
        device.on_message("bench", self._note)

    def _note(self, incoming):
        self.count += 1
        self._event.set()

    async def reach(self, count):
        while self.count < count:
            self._event.clear()
            await self._event.wait()


async def bursts(sender, recipient, arrivals, size, count):
    """The seconds that each burst took, and the CPU seconds for one message."""
    taken, cpu = [], time.process_time()
    for _ in range(count):
        began, expected = time.perf_counter(), arrivals.count + size
        for _ in range(size):
            sender.send(recipient.id, "bench", PAYLOAD, ttl_s=3600)
        await arrivals.reach(expected)
        taken.append(time.perf_counter() - began)
    return taken, (time.process_time() - cpu) / (size * count)


async def row(title, a, b, arrivals):
    alone, _ = await bursts(a, b, arrivals, 1, 2000)
    together, cpu = await bursts(a, b, arrivals, 8, 1000)
    calls = [await a.ping(b.id) for _ in range(500)]
    return [
        title,
        *(f"{1000 * percentile(alone, share):.2f} ms" for share in (0.5, 0.99)),
        f"{8 * len(together) / sum(together):,.0f}/s",
        f"{1e6 * cpu:.0f} µs",
        f"{1000 * percentile(calls, 0.5):.2f} ms",
        f"{psutil.Process().memory_info().rss / 1e6:.0f} MB",
    ]


def remember_history(device, sender):
    """A delivered message leaves one thing behind in this layer: its id."""
    for start in range(0, HISTORY, 10_000):
        rows = ((f"{n:032x}", sender.id, NEVER) for n in range(start, start + 10_000))
        device.store.executemany(
            "INSERT INTO seen (id, sender, lane, keep) VALUES (?, ?, '', ?)", rows
        )


async def return_to_backlog(devices, a, b):
    carrier = await devices.start("c")
    await devices.join(carrier, a)
    await until(lambda: b.route(carrier.id) == b.member(carrier.id) is not None)
    await devices.stop(b)
    for _ in range(BACKLOG):
        a.send(b.id, "mail", PAYLOAD, ttl_s=3600)
    await until(lambda: len(a.fates) == BACKLOG)
    await devices.stop(a)
    b = await devices.open("b")
    began = time.perf_counter()
    await b.start()
    await until(lambda: len(b.inbox) == BACKLOG)
    return time.perf_counter() - began


async def main():
    key = SigningKey.generate()
    signature = key.sign("bench", b"", PAYLOAD)
    check_ms = median_ms(lambda: key.public.verify("bench", b"", PAYLOAD, signature), 1000)
    print(f"For scale, checking one signature takes {1000 * check_ms:.0f} µs here.")
    with tempfile.TemporaryDirectory() as folder:
        async with Devices(Path(folder)) as devices:
            a, b = await devices.mesh("a", "b")
            arrivals = Arrivals(b)
            rows = [await row("None", a, b, arrivals)]
            remember_history(b, a)
            rows.append(await row(f"{HISTORY:,}", a, b, arrivals))
            headings = [
                "History",
                "Arrival p50",
                "p99",
                "Bursts of 8",
                "CPU each",
                "Call",
                "Memory",
            ]
            show("Two devices", headings, rows)
            seconds = await return_to_backlog(devices, a, b)
            print(f"\n{BACKLOG:,} messages came from a carrier in {seconds:.1f} s.")


if __name__ == "__main__":
    asyncio.run(main())
