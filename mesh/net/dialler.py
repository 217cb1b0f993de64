"""Keeping the wanted devices linked: when to dial, and when to leave it for a while."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress

from mesh.net import limits
from mesh.net.link import Link
from mesh.net.links import Links
from mesh.net.tasks import Tasks


def retry_delay(failures: int, away_s: float) -> float:
    """The wait before the next dial, without jitter."""
    longest = limits.RECENT_RETRY_S if away_s < limits.RECENT_S else limits.LONGEST_RETRY_S
    return min(longest, limits.FIRST_RETRY_S * 1.6 ** min(failures, 20))


class Dialler:
    """One task for each wanted key. It lasts while the key is wanted, or for one dial."""

    def __init__(
        self, own_key: str, links: Links, dial: Callable[[str], Awaitable[Link | None]]
    ) -> None:
        self._own_key = own_key
        self._links = links
        self._dial = dial
        self._wanted: frozenset[str] = frozenset()
        self._nudges: dict[str, asyncio.Event] = {}
        self._tasks = Tasks()

    def want(self, keys: Iterable[str]) -> None:
        before, self._wanted = self._wanted, frozenset(keys) - {self._own_key}
        for key in self._wanted - before:
            # A device that has just started is the one that knows there is something to dial for.
            self._start(key, wait_s=self._yield_s(key) if before else 0)

    def reach(self, key: str) -> None:
        if self._links.get(key) is None:
            self._start(key, wait_s=0)

    def nudge(self, key: str) -> None:
        """There is news of `key`, so it is worth dialling again soon."""
        if nudge := self._nudges.get(key):
            nudge.set()

    def nudge_all(self) -> None:
        for nudge in self._nudges.values():
            nudge.set()

    def missing(self) -> set[str]:
        return {key for key in self._wanted if self._links.get(key) is None}

    async def close(self) -> None:
        await self._tasks.cancel()

    def _start(self, key: str, wait_s: float) -> None:
        if key in self._nudges:
            self.nudge(key)
        else:
            self._nudges[key] = asyncio.Event()
            self._tasks.spawn(self._keep(key, wait_s))

    def _yield_s(self, key: str) -> float:
        return limits.YIELD_S if self._own_key > key else 0

    async def _keep(self, key: str, wait_s: float) -> None:
        nudge = self._nudges[key]
        failures, lost_at = 0, time.monotonic()
        try:
            await asyncio.sleep(wait_s)
            while True:
                nudge.clear()
                if await self._link_once(key) >= limits.STEADY_S:
                    failures, lost_at = 0, time.monotonic()
                    nudge.set()
                if key not in self._wanted:
                    return
                delay = retry_delay(failures, time.monotonic() - lost_at)
                failures += 1
                with suppress(TimeoutError):
                    async with asyncio.timeout(delay * random.uniform(0.75, 1)):
                        await nudge.wait()
                if nudge.is_set():
                    # The pause also bounds how often anyone's announcements can make us dial.
                    await asyncio.sleep(limits.FIRST_RETRY_S + self._yield_s(key))
                if key not in self._wanted:
                    return
        finally:
            del self._nudges[key]

    async def _link_once(self, key: str) -> float:
        """Dials unless there is a link, and waits for its end. Returns how long it served."""
        link = self._links.get(key)
        if link is None:
            link = await self._dial(key)
            if link is None:
                return 0
            if self._links.get(key):
                link.close("duplicate")  # The other end got through first.
            else:
                self._tasks.spawn(self._links.run(link))
        since = time.monotonic()
        await link.wait_closed()
        served = link.adopted
        while successor := self._links.get(key):
            await successor.wait_closed()
            served = True
        return time.monotonic() - since if served else 0
