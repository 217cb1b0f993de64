"""What this device announces about its links, and how it notices a clone of itself.

Each record of links names its boot. A device that meets a newer one of its own from another boot
outbids it, naming that boot as its rival. After a restore from a copy, that is the end of it. But
if the other boot is running too, it finds itself named, which nothing from the past could do.
"""

from typing import Annotated

from msgspec import Meta

from mesh import limits
from mesh.codec import Fields, decode_stored, pack
from mesh.errors import PeerError
from mesh.gossip.fields import Boot
from mesh.gossip.local import Local
from mesh.gossip.neighbours import Neighbours
from mesh.gossip.records import Kind, Verified
from mesh.gossip.replica import Replica
from mesh.signals import Signal

TAG_BYTES = 8


class Links(Fields, frozen=True):
    boot: Boot
    rival: Boot | None
    tags: Annotated[bytes, Meta(max_length=TAG_BYTES * limits.MAX_ANNOUNCED_LINKS)]
    """The first bytes of each neighbour's key, end to end."""

    @classmethod
    def read(cls, signed: Verified) -> "Links":
        if signed.body.slot:
            raise PeerError("bad_slot")
        return decode_stored(cls, signed.body.value)


class Announcer:
    def __init__(self, local: Local, replica: Replica, neighbours: Neighbours) -> None:
        self._local = local
        self._replica = replica
        self._neighbours = neighbours
        self._rival: bytes | None = None
        self._outbid = False
        self._announced: Links | None = None
        self._announcer = local.alarm(self._announce)
        self._beater = local.alarm(self._beat)
        self._rival_heard_at = 0.0
        self.cloned = False
        self.cured: Signal[[]] = Signal()
        replica.checks[Kind.LINKS] = Links.read
        replica.arrived[Kind.LINKS].connect(self._read_own)

    def now(self) -> None:
        self._announcer.ring()

    def soon(self) -> None:
        size = max(len(self._local.roster.members) / limits.FULL_MESH_DEVICES, 1)
        self._announcer.within(limits.ANNOUNCE_S * size)

    def eventually(self) -> None:
        self._announcer.within(limits.ANNOUNCE_SHORTCUT_S)

    def _announce(self) -> None:
        keys = filter(None, map(self._local.roster.key_of, self._neighbours.newest))
        tags = sorted(key[:TAG_BYTES] for key in keys)[: limits.MAX_ANNOUNCED_LINKS]
        links = Links(self._local.boot, self._rival, b"".join(tags))
        current = self._replica.table.get(Kind.LINKS, "", self._local.id)
        if self._outbid or not current or links != self._announced:
            self._replica.publish(Kind.LINKS, "", pack(links))
            self._announced, self._outbid = links, False

    def _read_own(self, signed: Verified) -> None:
        if signed.author != self._local.id:
            return
        links = Links.read(signed)
        if links.boot == self._local.boot:
            return
        self._rival, self._outbid = links.boot, True
        if not self.cloned:
            self.soon()
        if links.rival == self._local.boot:
            self.cloned = True
            self._rival_heard_at = self._local.clock.uptime()
            self._beater.within(limits.CLONE_BEAT_S)

    def _beat(self) -> None:
        """Clones outbid each other at a slow pace, so that each knows when the other stops."""
        self._outbid = True
        self.now()
        if self._local.clock.uptime() - self._rival_heard_at < limits.CLONE_GONE_S:
            self._beater.within(limits.CLONE_BEAT_S * self._local.random.uniform(0.5, 1))
        else:
            self.cloned = False
            self.cured.emit()
