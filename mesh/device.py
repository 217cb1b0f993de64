"""A device, as features see it: who is in the mesh, and `publish`, `send` and `call`.

It wires membership, the network and the store to the engine, and works in no mesh too.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from random import SystemRandom
from typing import NamedTuple, Self

from mesh import limits
from mesh.crypto import PublicKey
from mesh.delivery.calls import PING, Reply
from mesh.delivery.formats import Profile
from mesh.delivery.inbox import Incoming
from mesh.delivery.outbox import Progress, ProgressHandler
from mesh.engine import Engine
from mesh.errors import MeshError, PeerError
from mesh.gossip.frames import CHANNEL
from mesh.gossip.local import NO_MESH, Identity
from mesh.gossip.slots import Published, Watcher
from mesh.membership import Membership
from mesh.names import fold
from mesh.net import Address, Link, NetSettings, Network
from mesh.roster import DeviceId, Member, Roster
from mesh.runtime import FileVault, LoopClock
from mesh.signals import Signal
from mesh.store import Store

__all__ = [
    "Device",
    "DeviceId",
    "Incoming",
    "Member",
    "Mesh",
    "MeshSettings",
    "Progress",
    "Published",
]

log = logging.getLogger(__name__)

DATABASE = "mesh.db"
SEALING_KEYS = "sealing.keys"


@dataclass(frozen=True)
class MeshSettings(NetSettings):
    name: str = "device"
    """What the device is called until a mesh has bound a name to its key."""


class Mesh(NamedTuple):
    id: str
    name: str


class Device:
    def __init__(self, home: Path, settings: MeshSettings, store: Store) -> None:
        self.store = store
        self.membership = membership = Membership(home)
        self.network = Network(settings, home, membership.signing_key, self._serve)
        self.id = membership.id
        self.key = membership.key.text
        self._unbound_name = settings.name
        self._clock = LoopClock()
        identity = Identity(self.id, membership.signing_key, membership.roster or NO_MESH)
        vault = FileVault(home / SEALING_KEYS)
        self._engine = engine = Engine(identity, store, vault, self._clock, SystemRandom())
        self._local = engine.local
        self._answers: set[asyncio.Task[None]] = set()

        self.members_changed: Signal[[]] = Signal()
        self.removed = engine.removed
        """In a transaction: a member was revoked or has left."""
        self.presence_changed = engine.routes.presence_changed
        self.forgot = engine.profiles.forgot
        """In a transaction: a device has lost, or restored, a database with mail from here."""

    @classmethod
    async def open(cls, home: Path, settings: MeshSettings) -> Self:
        """Loads the device. Register handlers, and then `start` it."""
        store = await Store.open(home / DATABASE)
        try:
            return cls(home, settings, store)
        except Exception:
            await store.close()
            if not store.is_damaged:
                raise
        return await cls.open(home, settings)  # which now sets the database aside

    async def start(self) -> None:
        engine = self._engine
        self.membership.changed.connect(self._roster_changed)
        self.network.addresses_changed.connect(self._publish_addresses)
        engine.overlay.changed.connect(self._want_links)
        engine.profiles.changed.connect(self._learn_addresses)
        engine.start()
        await self.membership.start(self.network)

    async def close(self) -> None:
        for answer in self._answers:
            answer.cancel()
        self._engine.wind_down()
        await self.store.settled()
        for neighbour in self._engine.neighbours:
            neighbour.flush()
        self._clock.stopped = True
        await self.membership.close()
        await self.store.close()

    # This device

    @property
    def name(self) -> str:
        me = self._local.roster.member(self.id)
        return me.name if me else self.membership.keyring.name or self._unbound_name

    @property
    def mesh(self) -> Mesh | None:
        return _mesh_of(self._local.roster)

    @property
    def peer_port(self) -> int | None:
        return self.network.port

    def problems(self) -> list[tuple[str, str]]:
        found = [*self.membership.problems(), *self.network.problems(), *self.store.problems()]
        codes = {code for code, _ in found}
        return found + [each for each in self._engine.problems() if each[0] not in codes]

    def believed_time(self) -> float:
        """The time to expire things by: the clock, less a leap that no peer has confirmed."""
        return self._engine.calendar.now() / 1e6

    def rotate_sealing_key(self) -> None:
        self._engine.keyring.rotate()

    # Members. This device is always among them, even in no mesh or when it is revoked.

    def members(self) -> list[Member]:
        return [self._me(), *self._local.peers()]

    def member(self, device: DeviceId) -> Member | None:
        return self._me() if device == self.id else self._local.roster.member(device)

    def named(self, name: str) -> list[Member]:
        found = self._local.roster.named(name)
        return list(found) or ([self._me()] if fold(name) == fold(self.name) else [])

    def _me(self) -> Member:
        return self._local.roster.member(self.id) or Member(self.id, self.key, self.name, False)

    def online(self, device: DeviceId) -> bool:
        return device == self.id or self._engine.routes.next_hop(device) is not None

    def route(self, device: DeviceId) -> Member | None:
        """The neighbour through which `device` is reached: itself if it is linked."""
        neighbour = self._engine.routes.next_hop(device)
        return self.member(neighbour.id) if neighbour else None

    def links(self) -> list[tuple[DeviceId, DeviceId]]:
        """Each link that is up among the members that are online, once."""
        return self._engine.routes.links()

    def skew_s(self, device: DeviceId) -> float | None:
        """How far its clock is ahead of this one. Known only while it is linked."""
        neighbour = self._engine.neighbours.newest.get(device)
        return neighbour.skew_s if neighbour else None

    async def ping(self, device: DeviceId, *, timeout_s: float = 5) -> float:
        """The seconds that an empty call takes."""
        began = time.perf_counter()
        await self.call(device, PING, b"", timeout_s=timeout_s)
        return time.perf_counter() - began

    # Slots

    def publish(self, slot: str, value: bytes | None, *, ttl_s: float | None = None) -> None:
        """Tells every member a value, or withdraws it. Joins the caller's transaction."""
        self._engine.slots.publish(slot, value, ttl_s=ttl_s)

    def watch(self, prefix: str, handler: Watcher) -> None:
        """Hears of each change under `prefix`, own ones too, in the transaction that stores it."""
        self._engine.slots.watch(prefix, handler)

    def published(self, prefix: str) -> Iterator[Published]:
        return self._engine.slots.published(prefix)

    # Messages

    def send(
        self,
        to: DeviceId,
        topic: str,
        payload: bytes,
        *,
        ttl_s: float,
        lane: str = "",
        tag: str = "",
    ) -> str:
        """Queues a message in the caller's transaction and returns its id.

        A lane keeps order. A tag stays on this device, and comes with all news of the message.
        """
        return self._engine.send(to, topic, payload, ttl_s=ttl_s, lane=lane, tag=tag)

    def on_message(self, topic: str, handler: Callable[[Incoming], object]) -> None:
        """Runs once for each message, in the transaction that marks it as seen.

        If the handler raises, its writes are undone and the sender hears `failed`, with the text
        of a `MeshError` as the reason.
        """
        self._engine.inbox.handlers[topic] = handler

    def on_progress(self, topic: str, handler: ProgressHandler) -> None:
        self._engine.outbox.handlers[topic] = handler

    # Calls

    async def call(self, to: DeviceId, topic: str, payload: bytes, *, timeout_s: float) -> bytes:
        """Raises the handler's `MeshError`, or `unreachable`: at once if the device is away."""
        outcome: asyncio.Future[bytes | MeshError] = asyncio.get_running_loop().create_future()

        def settle(answer: bytes | MeshError) -> None:
            if not outcome.cancelled():
                outcome.set_result(answer)

        self._engine.call(to, topic, payload, timeout_s, settle)
        answer = await outcome
        if isinstance(answer, MeshError):
            raise answer
        return answer

    def on_call(self, topic: str, handler: Callable[[Member, bytes], Awaitable[bytes]]) -> None:
        def begin(caller: Member, payload: bytes, reply: Reply) -> None:
            task = asyncio.create_task(_answer(partial(handler, caller, payload), reply))
            self._answers.add(task)
            task.add_done_callback(self._answers.discard)

        self._engine.calls.handlers[topic] = begin

    # Wiring

    async def _serve(self, link: Link) -> None:
        if not await self.membership.settle(link) or self._clock.stopped:
            return
        neighbour = self._engine.link_opened(PublicKey.parse(link.key), link)
        try:
            while True:
                message = await link.receive()
                began = time.monotonic()
                if not message.startswith(CHANNEL):
                    self.membership.received(link, message)
                elif not self._clock.stopped:
                    self._engine.receive(neighbour, message)
                # Other links and local callers get their turn, and a greedy peer waits longer.
                taken_s = time.monotonic() - began
                await asyncio.sleep(taken_s if taken_s > limits.GREEDY_TURN_S else 0)
        finally:
            if not self._clock.stopped:
                self._engine.link_closed(neighbour)

    def _roster_changed(self, before: Roster | None, after: Roster) -> None:
        self._engine.set_roster(after)
        self._want_links()
        self.members_changed.emit()

    def _want_links(self) -> None:
        wanted = filter(None, map(self.member, self._engine.overlay.wanted))
        self.membership.want([member.key for member in wanted])

    def _publish_addresses(self) -> None:
        self._engine.profiles.set_addresses([str(each) for each in self.network.addresses()])

    def _learn_addresses(self, device: DeviceId, profile: Profile) -> None:
        addresses = []
        for text in profile.addresses:
            with suppress(MeshError):
                addresses.append(Address.parse(text))
        if addresses and (member := self.member(device)):
            self.network.learn(member.key, addresses)


@lru_cache(maxsize=8)
def _mesh_of(roster: Roster) -> Mesh | None:
    return None if roster is NO_MESH else Mesh(roster.mesh.text, roster.name)


async def _answer(handle: Callable[[], Awaitable[bytes]], reply: Reply) -> None:
    try:
        reply(await handle())
    except MeshError as error:
        reply(error)
    except (PeerError, ValueError):
        reply(MeshError("invalid_request", "The other device could not make sense of the call."))
    except Exception:
        log.exception("Answering a call failed")
        reply(MeshError("internal_error", "The other device failed. Its `mesh logs` says why."))
