"""Trying many addresses at once, of which few may work (after RFC 8305)."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass

from mesh.errors import MeshError
from mesh.net import limits
from mesh.net.address import Address
from mesh.net.connect import WRONG_KEY, DialError
from mesh.net.link import Link

Candidates = Mapping[Address, str]
"""Addresses, the most promising first, each with where it came from."""

_LOOK_AGAIN_S = 0.25


@dataclass(frozen=True)
class Attempt:
    address: Address
    source: str
    """`worked`, `user`, `gossip`, `mdns` or `tailscale`."""
    error: str | None
    seconds: float


class Race:
    def __init__(self, connect: Callable[[Address], Awaitable[Link]]) -> None:
        self._connect = connect
        self.attempts: list[Attempt] = []

    async def first(
        self, candidates: Callable[[], Candidates], search: asyncio.Task[None] | None = None
    ) -> Link | None:
        """The first link to open. Addresses that turn up during the race join it.

        The race is lost once all have failed, and any `search` for more has ended.
        """
        tried: set[Address] = set()
        running: set[asyncio.Task[Link | None]] = set()
        try:
            while True:
                fresh = [entry for entry in candidates().items() if entry[0] not in tried]
                if fresh and len(tried) < limits.MAX_RACED:
                    tried.add(fresh[0][0])
                    running.add(asyncio.create_task(self.attempt(*fresh[0])))
                elif not running:
                    if search is None or search.done():
                        return None
                    await asyncio.sleep(limits.STAGGER_S)
                    continue
                done, _ = await asyncio.wait(
                    running,
                    timeout=limits.STAGGER_S if len(fresh) > 1 else _LOOK_AGAIN_S,
                    return_when=asyncio.FIRST_COMPLETED,
                )
                for task in done:
                    running.remove(task)
                    if link := task.result():
                        return link
        finally:
            for task in running:
                task.cancel()
                task.add_done_callback(_close_loser)

    async def attempt(self, address: Address, source: str) -> Link | None:
        started = time.monotonic()
        link, error = None, None
        try:
            link = await self._connect(address)
        except DialError as fault:
            error = str(fault)
        self.attempts.append(Attempt(address, source, error, time.monotonic() - started))
        return link

    def failure(self) -> MeshError:
        """What to tell a user whose race found nobody."""
        if not self.attempts:
            return MeshError(
                "unreachable",
                "No address is known for that device, and it was not found on this network. "
                "Check that its node is running, or give its address with --address HOST:PORT.",
            )
        tried = "; ".join(f"{attempt.address}: {attempt.error}" for attempt in self.attempts[:12])
        if any(each.source == "user" and each.error == WRONG_KEY for each in self.attempts):
            return MeshError(
                "wrong_key",
                f"The device that answered does not hold the expected key ({tried}). "
                "Check the address with its owner.",
            )
        return MeshError(
            "unreachable",
            f"The device could not be reached ({tried}). Check that its node is running, "
            "or give another address with --address HOST:PORT.",
        )


def _close_loser(task: asyncio.Task[Link | None]) -> None:
    if not task.cancelled() and (link := task.result()):
        link.close("duplicate")
