"""Mail as the other features use it: send, notify, wait, and see what is unread."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from msgspec import Struct, convert
from msgspec.structs import replace

from mcp_node.agents.model import Agent, agent_id
from mcp_node.agents.registry import Registry
from mcp_node.agents.teams import Teams
from mcp_node.eager import own_task
from mcp_node.limits import MAIL_LIFETIME_S
from mcp_node.mail.letters import NOTICE, Letter, Status, WakeStatus, new_message_id
from mcp_node.mail.mailboxes import Mailboxes, NewCopy
from mcp_node.mail.models import Draft
from mcp_node.mail.statuses import Statuses, held_by
from mesh.codec import pack
from mesh.device import Device, DeviceId
from mesh.errors import MeshError
from mesh.signals import Signal
from mesh.store import Row

LETTERS = "mail"

# A sender waits this much longer than a recipient, so that "read at the last moment" is heard.
_REPORT_GRACE_S = 2
_MOST_COUNTED = 10_000
_WITHDRAWAL: dict[str, object] = {"subject": None, "body": "", "withdrawn": True}


class Posted(Struct, frozen=True):
    message_id: str
    event_id: int
    status: Status


class Unread(Struct, frozen=True):
    """An unread message, without any of its sender's words."""

    event_id: int
    from_agent_id: str | None
    from_device: DeviceId
    urgent: bool
    wake_status: WakeStatus


class Post:
    def __init__(self, device: Device, teams: Teams, agents: Registry) -> None:
        self._device = device
        self.device_id = device.id
        self._store = device.store
        self._teams = teams
        self._agents = agents
        self._loop = asyncio.get_running_loop()
        self._waiting: dict[str, set[asyncio.Future[None]]] = {}
        self.mailboxes = Mailboxes(device.store)
        self.mailboxes.belong_to(device.id, used_before=bool(teams.names()))
        self.statuses = Statuses(device.store, device.id)

        self.arrived: Signal[[str, Unread]] = Signal()
        """With the id of an agent of this device, after the message is committed."""
        self.files_of: Callable[[DeviceId, str], list[str] | None] = lambda device, message_id: None
        """Where the files are that came with a message of the kind `files`."""

    def send(
        self, sender: Agent, recipients: Sequence[Agent], draft: Draft, *, hold: bool = False
    ) -> Posted:
        """Send one message to agents of one team. Call it in a transaction.

        With `hold`, copies for other devices stay queued until `release`.
        """
        letter = Letter(
            id=new_message_id(),
            from_name=sender.name,
            from_team=sender.team,
            from_role=sender.role,
            to_team=recipients[0].team,
            subject=draft.subject,
            body=draft.body,
            kind=draft.kind,
            reply_to=draft.reply_to,
            need_reply=draft.wants_reply(),
            urgent=draft.urgent,
            wake=draft.auto_poke,
            sent_at=time.time(),
            lifetime_s=draft.expires_in_s,
        )
        names: dict[DeviceId, list[str]] = defaultdict(list)
        for recipient in recipients:
            names[recipient.device].append(recipient.name)
        copies: list[NewCopy] = []
        status: Status = "delivered"
        for device, there in names.items():
            if device == self.device_id:
                copies += self.copies(letter, device, there, letter.lifetime_s)
            else:
                status = "queued"
                self._check_may_leave(letter.from_team)
                delivery = None if hold else self.dispatch(letter, device, there)
                lifetime_s = letter.lifetime_s + _REPORT_GRACE_S
                copies += self.copies(letter, device, there, lifetime_s, delivery)
        event_id = self.file(letter, self.device_id, sender.id, copies)
        return Posted(letter.id, event_id, status)

    def release(self, message_id: str) -> None:
        """Let go of a message that was sent with `hold`."""
        copies = self.mailboxes.copies_of(message_id)
        self.dispatch_stored([c for c in copies if c["status"] == "queued" and not c["delivery"]])

    def notify(self, agent: Agent, text: str, *, wake: bool = True, urgent: bool = False) -> None:
        """Tell an agent of this device something in the node's own name.

        A model trusts a notice more than mail, so `text` may name peers but must not quote them.
        """
        self.notify_name(agent.team, agent.name, text, wake=wake, urgent=urgent)

    def notify_name(self, team: str, name: str, text: str, *, wake: bool, urgent: bool) -> None:
        """As `notify`, for a name that may be unregistered now."""
        letter = Letter(
            id=new_message_id(),
            from_name="teammesh",
            from_team=team,
            from_role="node",
            to_team=team,
            body=text,
            kind=NOTICE,
            urgent=urgent,
            wake=wake,
            sent_at=time.time(),
        )
        with self._store.transaction():
            copies = self.copies(letter, self.device_id, [name], MAIL_LIFETIME_S)
            self.file(letter, self.device_id, None, copies)

    def unread_count(self, agent: Agent) -> int:
        return self.mailboxes.count_unread(agent.id, _MOST_COUNTED)

    def unread(self, agent: Agent, limit: int = 200) -> list[Unread]:
        """Oldest first."""
        return [
            Unread(
                c["event_id"], c["from_agent_id"], c["from_device"], c["urgent"], c["wake_status"]
            )
            for c in self.mailboxes.unread(agent.id, limit)
        ]

    def set_wake(
        self, agent: Agent, event_ids: Iterable[int], status: WakeStatus, reason: str | None = None
    ) -> None:
        """Record how the wake for these messages went, and tell their senders."""
        with self._store.transaction():
            self.statuses.set_wake(
                held_by(agent.id, list(event_ids)), status, reason and reason[:500]
            )

    def is_waiting(self, agent: Agent) -> bool:
        """Whether it is parked in `get_inbox` now, and so needs no wake."""
        return agent.id in self._waiting

    async def wait_for_mail(self, agent: Agent, timeout_s: float) -> None:
        """Return when a message arrives for the agent, or the time is up."""
        waiter = self._loop.create_future()
        waiters = self._waiting.setdefault(agent.id, set())
        waiters.add(waiter)
        timer = self._loop.call_later(timeout_s, _release, waiter)
        try:
            await own_task()
            await waiter
        finally:
            timer.cancel()
            waiters.discard(waiter)
            if not waiters:
                del self._waiting[agent.id]

    # The rest is for the other parts of mail.

    def copies(
        self,
        letter: Letter,
        device: DeviceId,
        names: Iterable[str],
        lifetime_s: float,
        delivery: str | None = None,
    ) -> list[NewCopy]:
        here = device == self.device_id
        return [
            NewCopy(
                agent_id=agent_id(device, letter.to_team, name),
                name=name,
                device=device,
                here=here,
                status="delivered" if here else "queued",
                wake_status="pending" if letter.wake else "skipped",
                reason=None if letter.wake else "the sender asked for no wake",
                expires_at=time.time() + lifetime_s,
                delivery=delivery,
            )
            for name in names
        ]

    def file(
        self,
        letter: Letter,
        device: DeviceId,
        sender_id: str | None,
        copies: list[NewCopy],
        *,
        late: bool = False,
    ) -> int:
        """Store a message from `device`, and announce the copies that can be read here."""
        name = self._agents.device_name(device) or "?"
        event_id = self.mailboxes.add(
            letter, device=device, device_name=name, sender_id=sender_id, late=late, copies=copies
        )
        for copy in copies:
            if copy.here and copy.status == "delivered":
                unread = Unread(event_id, sender_id, device, letter.urgent, copy.wake_status)
                self._store.after_commit(partial(self._announce, copy.agent_id, unread))
        return event_id

    def dispatch(self, letter: Letter, device: DeviceId, names: list[str]) -> str:
        """Hand a letter to the mesh. Letters from one agent to one device arrive in order."""
        return self._device.send(
            device,
            LETTERS,
            pack(replace(letter, to_names=names)),
            ttl_s=letter.lifetime_s,
            lane=agent_id(self.device_id, letter.from_team, letter.from_name),
            tag=letter.id,
        )

    def dispatch_stored(self, copies: Iterable[Row], *, withdrawn: bool = False) -> None:
        """Send the letters of copies that are already on file, or their withdrawals."""
        letters: dict[tuple[int, DeviceId], list[Row]] = defaultdict(list)
        for copy in copies:
            letters[copy["event_id"], copy["device"]].append(copy)
        with self._store.transaction():
            for (event_id, device), same in letters.items():
                text = _WITHDRAWAL if withdrawn else {"body": self.mailboxes.body(event_id)}
                letter = convert(dict(same[0]) | text, Letter, strict=False)
                delivery = self.dispatch(letter, device, [copy["name"] for copy in same])
                if not withdrawn:
                    self.mailboxes.set_delivery(same, delivery)

    def recipient_address(self, copy: Row) -> str:
        return f"{copy['name']}:{self._agents.device_name(copy['device']) or '(removed)'}"

    def sender_device_name(self, copy: Row) -> str:
        # A name can pass to a new key, whose words these are not.
        current = self._agents.device_name(copy["from_device"])
        return current or f"{copy['from_device_name']}(removed)"

    def sender_address(self, copy: Row, device_name: str | None = None) -> str:
        """A notice's sender has no colon in it, unlike every agent's."""
        name: str = copy["from_name"]
        if not copy["from_agent_id"]:
            return name
        return f"{name}:{device_name or self.sender_device_name(copy)}"

    def _check_may_leave(self, team: str) -> None:
        if not self._teams.is_shared(team):
            raise MeshError(
                "not_allowed",
                f"The team {team!r} is local to this device, so its mail cannot leave. "
                f"Your user can change that with: mesh team share {team}",
            )

    def _announce(self, recipient_id: str, unread: Unread) -> None:
        for waiter in self._waiting.get(recipient_id, ()):
            _release(waiter)
        self.arrived.emit(recipient_id, unread)


def _release(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)
