"""The sender's tools: send, take back, and ask what became of a message."""

import asyncio
from contextlib import suppress

from mcp_node.agents.addresses import Addresses
from mcp_node.agents.caller import Caller
from mcp_node.agents.model import Agent
from mcp_node.agents.registry import Registry
from mcp_node.mail.letters import OPEN, Status
from mcp_node.mail.models import (
    Broadcast,
    BroadcastToRole,
    CopyStatus,
    DeliveryStatus,
    Draft,
    GetStatus,
    OneMessage,
    Outcome,
    SendMessage,
    SendMessageById,
    Sent,
)
from mcp_node.mail.post import Post
from mcp_node.mail.statuses import exactly
from mcp_node.operations import first_page, operation
from mcp_node.validation import near_matches
from mesh.device import Device
from mesh.errors import MeshError
from mesh.names import fold
from mesh.store import Row

_CONFIRM_WITHDRAWAL_S = 5
_OFFLINE_SHOWN = 50


class Sending:
    def __init__(self, device: Device, agents: Registry, addresses: Addresses, post: Post) -> None:
        self._device = device
        self._agents = agents
        self._addresses = addresses
        self._post = post

    @operation(toolset="mail", checks_first=True)
    def send_message(self, caller: Caller, args: SendMessage) -> Sent:
        """Send mail to an agent and wake it; mail waits if it is away. To answer, pass reply_to
        (the message's id). auto_poke=false wakes nobody; urgent also interrupts the end of a turn.
        """
        return self._send(caller, [self._recipient(caller, args)], args)

    @operation(toolset="mail", checks_first=True)
    def send_message_by_id(self, caller: Caller, args: SendMessageById) -> Sent:
        """As send_message, to an agent_id."""
        return self._send(caller, [self._addresses.by_id(args.to_agent_id)], args)

    @operation(toolset="mail")
    def broadcast(self, caller: Caller, args: Broadcast) -> Sent:
        """As send_message, to everyone else in your team on all devices."""
        return self._send(caller, self._teammates(caller.agent), args)

    @operation(toolset="mail")
    def broadcast_to_role(self, caller: Caller, args: BroadcastToRole) -> Sent:
        """As broadcast, to those with a role."""
        teammates = self._teammates(caller.agent)
        chosen = [agent for agent in teammates if fold(agent.role) == fold(args.to_role)]
        if not chosen:
            roles = sorted({agent.role for agent in teammates})
            raise MeshError(
                "unknown_recipient",
                f"Nobody else in the team has the role {args.to_role!r}. list_agents shows roles.",
                suggestions=near_matches(args.to_role, roles) or roles[:10],
            )
        return self._send(caller, chosen, args)

    @operation(toolset="mail")
    async def withdraw_message(self, caller: Caller, args: OneMessage) -> Outcome:
        """Take back a message that you sent, from whoever has not read it."""
        unread = [c for c in self._sent_copies(caller, args.message_id) if c["status"] in OPEN]
        with self._device.store.transaction():
            self._post.dispatch_stored((c for c in unread if not c["here"]), withdrawn=True)
            for copy in unread:
                if copy["here"]:
                    self._post.statuses.move(exactly(copy), "withdrawn")
        changed = asyncio.Event()
        self._post.statuses.changed.connect(changed.set)
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(_CONFIRM_WITHDRAWAL_S):
                    while any(map(self._may_confirm, self._sent_copies(caller, args.message_id))):
                        await changed.wait()
                        changed.clear()
        finally:
            self._post.statuses.changed.disconnect(changed.set)
        statuses: list[Status] = [c["status"] for c in self._sent_copies(caller, args.message_id)]
        if any(status in OPEN for status in statuses):
            caller.notes.append("The withdrawal takes effect when the recipient's device is back.")
        # Of a broadcast, it is called withdrawn only if it was taken back from everyone.
        return Outcome(status=next((s for s in statuses if s != "withdrawn"), "withdrawn"))

    @operation(toolset="mail", read_only=True)
    def get_delivery_status(self, caller: Caller, args: GetStatus) -> DeliveryStatus:
        """For each recipient of your message: queued, carried, delivered, read, acknowledged,
        withdrawn, expired or failed, and how the wake went.
        """
        copies = self._sent_copies(caller, args.message_id)[args.offset :]
        page, more = first_page(
            (CopyStatus(**copy, address=self._post.recipient_address(copy)) for copy in copies),
            caller.room,
        )
        return DeliveryStatus(
            message_id=args.message_id,
            statuses=page,
            next_offset=args.offset + len(page) if more else None,
        )

    def _send(self, caller: Caller, recipients: list[Agent], draft: Draft) -> Sent:
        if draft.reply_to:
            self._answered(caller, draft.reply_to)
        posted = self._post.send(caller.agent, recipients, draft)
        sent = Sent(posted.message_id, posted.event_id, [], posted.status, offline=[])
        for recipient in recipients:
            sent.recipients.append(recipient.id)
            if not self._agents.online(recipient) and len(sent.offline) < _OFFLINE_SHOWN:
                sent.offline.append(self._agents.address(recipient))
        if sent.offline and self._device.mesh and self._device.membership.me is None:
            caller.notes.append(
                "This device was revoked, so no other takes its mail: see `mesh status`."
            )
        return sent

    def _recipient(self, caller: Caller, args: SendMessage) -> Agent:
        team = args.to_team or caller.agent.team
        if args.reply_to:
            answered = self._answered(caller, args.reply_to)
            meant = args.to_agent_name is None or (
                fold(args.to_agent_name) in map(fold, self._names_of_sender(answered))
                and fold(args.to_team or answered["from_team"]) == fold(answered["from_team"])
            )
            if meant:
                return self._sender_of(answered)
        if args.to_agent_name is None:
            raise MeshError("invalid_request", "`to_agent_name` is required, unless you reply.")
        return self._addresses.resolve(args.to_agent_name, team)

    def _names_of_sender(self, copy: Row) -> tuple[str, str]:
        return copy["from_name"], self._post.sender_address(copy)

    def _sender_of(self, copy: Row) -> Agent:
        if copy["from_agent_id"] is None:
            raise MeshError("invalid_request", "That is a notice from the node. It takes no reply.")
        if sender := self._agents.get(copy["from_agent_id"]):
            return sender
        raise MeshError(
            "unknown_recipient",
            f"{self._post.sender_address(copy)} sent that, and is no longer registered. "
            "list_agents shows who is there.",
            suggestions=[],
        )

    def _answered(self, caller: Caller, message_id: str) -> Row:
        for copy in self._post.mailboxes.copies_of(message_id):
            if caller.agent.id in (copy["agent_id"], copy["from_agent_id"]):
                return copy
        raise MeshError(
            "unknown_message", "`reply_to` must be the `id` of a message that you sent or received."
        )

    def _teammates(self, sender: Agent) -> list[Agent]:
        if others := [a for a in self._agents.in_team(sender.team) if a.id != sender.id]:
            return others
        raise MeshError(
            "unknown_recipient",
            f"Nobody else is in the team {sender.team!r} yet, so nothing was sent.",
            suggestions=[],
        )

    def _sent_copies(self, caller: Caller, message_id: str) -> list[Row]:
        copies = self._post.mailboxes.copies_of(message_id)
        if mine := [copy for copy in copies if copy["from_agent_id"] == caller.agent.id]:
            return mine
        raise MeshError(
            "unknown_message", "You sent no message with that id. Use the `message_id` of a send."
        )

    def _may_confirm(self, copy: Row) -> bool:
        return copy["status"] in OPEN and self._device.online(copy["device"])
