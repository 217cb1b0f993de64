"""The open links: one for each member, and those that have yet to show membership."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from functools import partial

from mesh.errors import MeshError, PeerError
from mesh.net import limits
from mesh.net.link import Link, LinkClosed

log = logging.getLogger(__name__)

Serve = Callable[[Link], Awaitable[None]]


class Links:
    def __init__(self, serve: Serve, own_key: str, boot: str) -> None:
        self._serve = serve
        self._own_key = own_key
        self._boot = boot
        self._open: set[Link] = set()
        self._adopted: dict[str, Link] = {}
        self._clone_seen_at: float | None = None

    def __iter__(self) -> Iterator[Link]:
        return iter(tuple(self._open))

    def get(self, key: str) -> Link | None:
        link = self._adopted.get(key)
        return None if link is None or link.closed else link

    @property
    def cloned(self) -> bool:
        """Whether another process has used this device's key lately."""
        seen_at = self._clone_seen_at
        return seen_at is not None and time.monotonic() - seen_at < limits.CLONE_MEMORY_S

    def track(self, link: Link) -> Link:
        """Counts a link from when it opens until it has said goodbye, whoever uses it."""
        self._open.add(link)
        link.ended.connect(partial(self._open.discard, link))
        return link

    def close(self, reason: str) -> None:
        for link in self:
            link.close(reason)

    async def wait_closed(self) -> None:
        for link in self:
            await link.wait_closed()

    async def run(self, link: Link) -> None:
        """Lends a link to `serve`, and closes it afterwards."""
        link.clone_reported.connect(self._note_clone)
        deadline = asyncio.get_running_loop().call_later(
            limits.SETTLE_TIMEOUT_S, _close_unless_adopted, link
        )
        try:
            if link.key != self._own_key:
                with suppress(LinkClosed):
                    await self._serve(link)
            elif link.boot != self._boot:
                self._note_clone()
        except PeerError as fault:
            link.close(fault.reason)
        except MeshError as fault:
            link.close(fault.code)
        except Exception:
            log.exception("Serving %r failed", link)
            link.close("internal_error")
        finally:
            deadline.cancel()
            link.close()
            if self._adopted.get(link.key) is link:
                del self._adopted[link.key]
            log.log(logging.INFO if link.adopted else logging.DEBUG, "%r: %s", link, link.reason)
        await link.wait_closed()

    async def adopt(self, link: Link) -> bool:
        """Makes `link` the one link to its key, unless the present one has the better claim."""
        # The other end makes the same choice from the same facts, so both keep the same link.
        while (rival := self.get(link.key)) and rival is not link and not link.closed:
            cloned = rival.boot != link.boot
            if not cloned and self._preferred(link, rival):
                rival.close("duplicate")
            elif not await rival.answers():
                rival.close("replaced")
            elif cloned:
                log.warning("Two nodes are using the key %s", link.key)
                rival.report_clone()
                link.report_clone()
                link.close("cloned_identity")
            else:
                link.close("duplicate")
        if link.closed:
            return False
        link.adopt()
        self._adopted[link.key] = link
        log.info("%r: linked", link)
        return True

    def _preferred(self, new: Link, old: Link) -> bool:
        """Of two dials by one end the newer wins. Of one by each end, the lower key's wins."""
        return new.dialled == old.dialled or new.dialled == (self._own_key < new.key)

    def _note_clone(self) -> None:
        self._clone_seen_at = time.monotonic()


def _close_unless_adopted(link: Link) -> None:
    if not link.adopted:
        link.close("not_settled")
