"""Mail's dealings with other devices: letters in, and news of each copy in both directions."""

import asyncio
import logging
import time
from collections import defaultdict

from mcp_node.agents.model import agent_id
from mcp_node.agents.teams import Teams
from mcp_node.limits import MAIL_LIFETIME_S
from mcp_node.mail.letters import OPEN, Letter, Report, Reports
from mcp_node.mail.mailboxes import NewCopy
from mcp_node.mail.post import LETTERS, Post
from mcp_node.mail.returns import Returns
from mesh.device import Device, DeviceId, Incoming, Member
from mesh.errors import MeshError
from mesh.names import fold

logger = logging.getLogger(__name__)

_REPORTS = "mail.reports"

# Reports are gathered for a moment, which keeps them off the path of the mail itself.
_GATHER_S = 0.02
_REPORTS_AT_ONCE = 200
_RETRY_S = 5
_UNKNOWN_SKEW_S = 86_400


class Exchange:
    def __init__(self, device: Device, teams: Teams, post: Post, returns: Returns) -> None:
        self._device = device
        self._store = device.store
        self._teams = teams
        self._post = post
        self._mailboxes = post.mailboxes
        self._returns = returns
        self._due = asyncio.Event()
        post.report_due.connect(self._due.set)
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
        known = [
            copy
            for copy in self._mailboxes.copies_of(letter.id)
            if copy["from_device"] == incoming.sender
        ]
        for copy in known:
            if letter.withdrawn and copy["status"] in OPEN:
                self._post.move(copy, "withdrawn")
            else:
                self._post.tell_sender(copy)  # it would not write again if it knew
        if known:
            return
        copies = self._copies(letter, incoming.sender)
        sender_id = agent_id(incoming.sender, letter.from_team, letter.from_name)
        event_id = self._post.file(letter, incoming.sender, sender_id, copies, late=incoming.late)
        for new in copies:
            if new.status != "delivered":
                self._post.report(event_id, new.agent_id)

    def _copies(self, letter: Letter, sender: DeviceId) -> list[NewCopy]:
        names = {fold(name): name for name in letter.to_names}.values()
        left_s = self._time_left(letter, sender)
        copies = self._post.copies(letter, self._device.id, names, left_s)
        if letter.withdrawn:
            return [copy._replace(status="withdrawn", expires_at=None) for copy in copies]
        if not self._teams.is_shared(letter.to_team):
            reason = "the recipient's team is not shared by its device"
            return [
                copy._replace(status="failed", reason=reason, expires_at=None) for copy in copies
            ]
        return copies

    def _time_left(self, letter: Letter, sender: DeviceId) -> float:
        skew_s = self._device.skew_s(sender)
        age_s = time.time() - letter.sent_at + (-_UNKNOWN_SKEW_S if skew_s is None else skew_s)
        return letter.lifetime_s - max(age_s, 0)

    def _send_reports(self) -> bool:
        """Send one batch, and say whether more may be waiting."""
        with self._store.transaction():
            copies = self._mailboxes.take_unreported(_REPORTS_AT_ONCE)
            by_device: dict[DeviceId, list[Report]] = defaultdict(list)
            for copy in copies:
                by_device[copy["from_device"]].append(
                    Report(
                        message_id=copy["id"],
                        agent_id=copy["agent_id"],
                        status=copy["status"],
                        wake_status=copy["wake_status"],
                        reason=copy["reason"],
                    )
                )
            for device, reports in by_device.items():
                if self._device.member(device):
                    payload = Reports(reports=reports).pack()
                    self._device.send(device, _REPORTS, payload, ttl_s=MAIL_LIFETIME_S)
        return len(copies) == _REPORTS_AT_ONCE

    def _receive_reports(self, incoming: Incoming) -> None:
        lost = []
        for report in Reports.unpack(incoming.payload).reports:
            copy = self._mailboxes.sent_copy(report.message_id, report.agent_id, incoming.sender)
            if copy is None:
                continue
            if report.status in ("expired", "failed"):
                lost.append((copy, report.status))
                continue
            moved = self._mailboxes.move(copy, report.status, report.reason)
            changed = (copy["wake_status"], copy["reason"]) != (report.wake_status, report.reason)
            if changed and (moved or copy["status"] == report.status):
                self._mailboxes.set_wake(copy, report.wake_status, report.reason)
        # A notice never quotes a peer, so the reason is in our words.
        self._returns.give_up([c for c, status in lost if status == "expired"], "expired")
        refused = [copy for copy, status in lost if status == "failed"]
        self._returns.give_up(refused, "failed", "its device keeps that team local")
        self._post.changed.emit()

    def _progress(self, delivery: str, state: str, reason: str | None) -> None:
        copies = self._mailboxes.under_way(delivery)
        if state == "expired":
            self._returns.give_up(copies, "expired")
        elif state == "failed":
            self._returns.give_up(copies, "failed", reason)
        else:
            for copy in copies:
                self._post.move(copy, "carried" if state == "carried" else "delivered")

    def _fail_mail_to(self, member: Member) -> None:
        with self._store.transaction():
            copies = [copy for copy in self._mailboxes.open_for(member.id) if not copy["here"]]
            self._returns.give_up(copies, "failed", f"{member.name} was revoked or has left")

    def _send_again(self, device: DeviceId) -> None:
        """The device has lost its database, and with it the mail that it had not yet shown."""
        self._post.dispatch_stored(
            copy
            for copy in self._mailboxes.open_for(device)
            if copy["status"] == "delivered" and self._teams.is_shared(copy["from_team"])
        )
