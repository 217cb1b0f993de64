"""Mail that will never be read comes back to its sender as a notice, and old mail is pruned."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable
from typing import Literal

from mcp_node.limits import MAIL_HISTORY_S
from mcp_node.mail.post import Post
from mcp_node.mail.statuses import exactly
from mesh.device import Device
from mesh.store import Row

_AT_ONCE = 1000
_IDS_SHOWN = 10


class Returns:
    def __init__(self, device: Device, post: Post) -> None:
        self._device = device
        self._post = post

    def give_up(
        self, copies: Iterable[Row], status: Literal["expired", "failed"], reason: str | None = None
    ) -> None:
        """End these copies, with one notice for each pair of sender and recipient."""
        reason = reason or "it was not read in time"
        lost: dict[tuple[str, str, str], list[str]] = defaultdict(list)
        for copy in copies:
            ours = copy["from_device"] == self._device.id and copy["from_agent_id"]
            if self._post.statuses.move(exactly(copy), status, reason) and ours:
                recipient = self._post.recipient_address(copy)
                lost[copy["from_team"], copy["from_name"], recipient].append(copy["id"])
        for (team, name, recipient), ids in lost.items():
            what = f"Your message {ids[0]}" if len(ids) == 1 else f"Your {len(ids)} messages"
            listed = f" The first are {', '.join(ids[:_IDS_SHOWN])}." if len(ids) > 1 else ""
            text = f"{what} to {recipient} {status}: {reason}.{listed} Send again if need be."
            self._post.notify_name(team, name, text, wake=True, urgent=False)

    async def expire(self) -> None:
        while copies := self._post.mailboxes.overdue(self._device.believed_time(), _AT_ONCE):
            with self._device.store.transaction():
                self.give_up(copies, "expired")
            await asyncio.sleep(0)

    async def prune(self) -> None:
        stored_before = self._device.believed_time() - MAIL_HISTORY_S
        while self._post.mailboxes.prune(stored_before, _AT_ONCE):  # noqa: ASYNC110
            await asyncio.sleep(0)
