"""Mail's dealings with other devices: letters in, and news of each copy in both directions."""

import asyncio
import logging
import time
from collections import defaultdict
from typing import Any

from msgspec.structs import replace

from mcp_node.agents.model import agent_id
from mcp_node.agents.teams import Teams
from mcp_node.limits import MAIL_LIFETIME_S
from mcp_node.mail.letters import OPEN, Letter, Report, Reports
from mcp_node.mail.mailboxes import NewCopy
from mcp_node.mail.post import LETTERS, Post
from mcp_node.mail.returns import Returns
from mcp_node.mail.statuses import exactly, held_by, sent_to
from mesh.device import Device, DeviceId, Incoming, Member, Progress
from mesh.errors import MeshError
from mesh.names import fold

logger = logging.getLogger(__name__)

_REPORTS = "mail.reports"

# Reports are gathered for a moment, which keeps them off the path of the mail itself.
_GATHER_S = 0.05
_REPORTS_AT_ONCE = 1000
_RETRY_S = 5
_UNKNOWN_SKEW_S = 86_400


class Exchange:
    def __init__(self, device: Device, teams: Teams, post: Post, returns: Returns) -> None:
        self._device = device
        self._store = device.store
        self._teams = teams
        self._post = post
        self._mailboxes = post.mailboxes
        self._statuses = post.statuses
        self._returns = returns
        self._due = asyncio.Event()
        post.statuses.report_due.connect(self._due.set)
        device.on_message(LETTERS, self._receive_letter)
        device.on_message(_REPORTS, self._receive_reports)
        device.on_progress(LETTERS, self._progress)
        device.removed.connect(self._fail_mail_to)
        device.forgot.connect(self._send_again)

    async def report_for_ever(self) -> None:
        while True:
            try:
                more = self._send_reports()
            except MeshError as error:
                logger.warning("mail reports must wait: %s", error.message)
                await asyncio.sleep(_RETRY_S)
                continue
            if not more:
                self._due.clear()
                await self._due.wait()
            await asyncio.sleep(0 if more else _GATHER_S)

    def _receive_letter(self, incoming: Incoming) -> None:
        letter = Letter.unpack(incoming.payload)
        if self._mailboxes.has(letter.id, incoming.sender):
            self._receive_again(letter, incoming.sender)
            return
        copies = self._copies(letter, incoming.sender)
        sender_id = agent_id(incoming.sender, letter.from_team, letter.from_name)
        event_id = self._post.file(letter, incoming.sender, sender_id, copies, late=incoming.late)
        for new in copies:
            if new.status != "delivered":
                self._statuses.tell_senders(held_by(new.agent_id, [event_id]))

    def _receive_again(self, letter: Letter, sender: DeviceId) -> None:
        for copy in self._mailboxes.copies_of(letter.id):
            if copy["from_device"] != sender:
                continue
            if letter.withdrawn and copy["status"] in OPEN:
                self._statuses.move(exactly(copy), "withdrawn")
            else:
                self._statuses.tell_senders(exactly(copy))  # it would not write again if it knew

    def _copies(self, letter: Letter, sender: DeviceId) -> list[NewCopy]:
        names = {fold(name): name for name in letter.to_names}.values()
        left_s = self._time_left(letter, sender)
        copies = self._post.copies(letter, self._device.id, names, left_s)
        if letter.withdrawn:
            return [replace(copy, status="withdrawn", expires_at=None) for copy in copies]
        if not self._teams.is_shared(letter.to_team):
            reason = "the recipient's team is not shared by its device"
            return [
                replace(copy, status="failed", reason=reason, expires_at=None) for copy in copies
            ]
        return copies

    def _time_left(self, letter: Letter, sender: DeviceId) -> float:
        skew_s = self._device.skew_s(sender)
        age_s = time.time() - letter.sent_at + (-_UNKNOWN_SKEW_S if skew_s is None else skew_s)
        return letter.lifetime_s - max(age_s, 0)

    def _send_reports(self) -> bool:
        """Send one batch, and say whether more may be waiting."""
        with self._store.transaction():
            copies = self._statuses.unreported.take(_REPORTS_AT_ONCE)
            alike: dict[tuple[Any, ...], list[str]] = defaultdict(list)
            for _, message_id, *standing in copies:
                alike[tuple(standing)].append(message_id)
            by_device: dict[DeviceId, list[Report]] = defaultdict(list)
            for (device, agent, status, wake, reason), ids in alike.items():
                by_device[device].append(
                    Report(
                        agent_id=agent,
                        status=status,
                        wake_status=wake,
                        reason=reason,
                        message_ids=ids,
                    )
                )
            for device, reports in by_device.items():
                if self._device.member(device):
                    payload = Reports(reports=reports).pack()
                    self._device.send(device, _REPORTS, payload, ttl_s=MAIL_LIFETIME_S)
        return len(copies) == _REPORTS_AT_ONCE

    def _receive_reports(self, incoming: Incoming) -> None:
        for report in Reports.unpack(incoming.payload).reports:
            event_ids = self._mailboxes.ids.events_of_all(report.message_ids)
            copies = sent_to(incoming.sender, report.agent_id, event_ids)
            if report.status == "failed":  # a notice never quotes a peer, so the words are ours
                reason = "its device keeps that team local"
                self._returns.give_up(self._mailboxes.find(copies), "failed", reason)
            elif report.status == "expired":
                self._returns.give_up(self._mailboxes.find(copies), "expired")
            else:
                self._statuses.move(copies, report.status)
                self._statuses.set_wake(
                    copies.only(report.status), report.wake_status, report.reason
                )

    def _progress(self, deliveries: dict[str, str], state: Progress, reason: str | None) -> None:
        which = self._mailboxes.in_letters(deliveries)
        if state == "carried" or state == "delivered":
            self._statuses.move(which, state)
        elif copies := self._mailboxes.find(which):
            # The recipient's device may have written `reason`, and a notice never quotes a peer.
            if state == "expired":
                ours = "it was not confirmed in time"
            elif self._device.member(copies[0]["device"]):
                ours = "its device refused it; `mesh logs` there may say why"
            else:
                ours = self._why_apart("its device")
            self._returns.give_up(copies, state, ours)

    def _fail_mail_to(self, member: Member) -> None:
        with self._store.transaction():
            copies = [copy for copy in self._mailboxes.open_for(member.id) if not copy["here"]]
            self._returns.give_up(copies, "failed", self._why_apart(member.name))

    def _why_apart(self, other: str) -> str:
        return f"{other} was revoked or has left" if self._device.mesh else "this device has left"

    def _send_again(self, device: DeviceId) -> None:
        """The device has lost its database, and with it the mail that it had not yet shown."""
        self._post.dispatch_stored(
            copy
            for copy in self._mailboxes.open_for(device)
            if copy["status"] == "delivered" and self._teams.is_shared(copy["from_team"])
        )
