"""Who is online, and through which neighbour: shortest paths over the links that all announce.

A link counts only while both of its ends announce it. So a device that dies goes offline as soon
as its neighbours notice, whatever its own last record says.
"""

from collections import deque
from collections.abc import Container, Iterator
from functools import lru_cache, partial

from mesh import limits
from mesh.errors import PeerError
from mesh.gossip.frames import Direct
from mesh.gossip.local import Local
from mesh.gossip.neighbours import Neighbour, Neighbours
from mesh.gossip.presence import TAG_BYTES, Announcer, Links
from mesh.gossip.records import Kind, Verified
from mesh.gossip.replica import Replica
from mesh.roster import DeviceId, Roster
from mesh.signals import Signal


class Routes:
    def __init__(
        self, local: Local, replica: Replica, neighbours: Neighbours, announcer: Announcer
    ) -> None:
        self._local = local
        self._neighbours = neighbours
        self._announcer = announcer
        self._links = {
            entry.signed.author: Links.read(entry.signed)
            for entry in replica.table.under(Kind.LINKS)
        }
        self._paths: dict[DeviceId, tuple[Neighbour, bytes]] = {}
        self._finder = local.alarm(self._find)

        self.presence_changed: Signal[[DeviceId]] = Signal()
        self.rerouted: Signal[[DeviceId]] = Signal()
        """A device came, went or restarted, or is now reached through another link."""
        self.cut_off: Signal[[Neighbour]] = Signal()
        """A neighbour has lost a link through which it may have been expected to hear news."""

        replica.arrived[Kind.LINKS].connect(self._learn)
        replica.ended[Kind.LINKS].connect(self._forget)
        neighbours.added.connect(self._gained)
        neighbours.removed.connect(self._lost)

    def next_hop(self, device: DeviceId) -> Neighbour | None:
        path = self._paths.get(device)
        return path[0] if path else None

    def boot_of(self, device: DeviceId) -> bytes | None:
        path = self._paths.get(device)
        return path[1] if path else None

    def send(
        self, signed: Verified, hops_left: int = limits.MAX_HOPS, *, at_once: bool = False
    ) -> None:
        """Sends a record toward its recipient, if there is a route."""
        if neighbour := self.next_hop(signed.recipient):
            wire = signed.record.wire
            neighbour.send(Direct(hops_left, wire), len(wire), at_once=at_once)

    def relay(self, signed: Verified, hops_left: int) -> None:
        neighbour = self.next_hop(signed.recipient)
        if neighbour is None or hops_left == 0:
            raise PeerError("no_route")
        if neighbour.link.backlog > limits.MAX_RELAY_BACKLOG_BYTES:
            raise PeerError("congested")
        self.send(signed, hops_left - 1)

    def announces(self, device: DeviceId, other: DeviceId) -> bool:
        """Whether `device` says that it has a link to `other`."""
        links, key = self._links.get(device), self._local.roster.key_of(other)
        return bool(links and key and key[:TAG_BYTES] in links.tags)

    def links(self) -> list[tuple[DeviceId, DeviceId]]:
        """Each link that is up among the members that are online, once."""
        pairs = [(self._local.id, device) for device in self._neighbours.newest]
        return pairs + [(a, b) for a in self._paths for b in self._linked_to(a) if a < b]

    def _linked_to(
        self, device: DeviceId, skipping: Container[DeviceId] = ()
    ) -> Iterator[DeviceId]:
        tagged = _by_tag(self._local.roster)
        tags = self._links[device].tags if device in self._links else b""
        for start in range(0, len(tags), TAG_BYTES):
            other = tagged.get(tags[start : start + TAG_BYTES], self._local.id)
            if other not in skipping and other != self._local.id and self.announces(other, device):
                yield other

    def _gained(self, neighbour: Neighbour) -> None:
        large = len(self._local.roster.members) > limits.FULL_MESH_DEVICES
        if large and neighbour.id in self._paths:
            self._announcer.eventually()
        else:
            self._announcer.soon()
        self._find()

    def _lost(self, neighbour: Neighbour) -> None:
        self._announcer.soon()
        self._find()

    def _learn(self, signed: Verified) -> None:
        author = signed.author
        adjacent = author in self._neighbours.newest
        shared = [n for n in self._neighbours if self.announces(author, n.id)] if adjacent else []
        self._links[author] = Links.read(signed)
        for neighbour in shared:
            if not self.announces(author, neighbour.id):
                self.cut_off.emit(neighbour)
        if adjacent and self.announces(author, self._local.id):
            self._announcer.soon()
        self._find_soon()

    def _forget(self, signed: Verified) -> None:
        self._links.pop(signed.author, None)
        self._find_soon()

    def _find_soon(self) -> None:
        # A search takes time in proportion to the mesh, so larger ones gather more news first.
        self._finder.within(len(self._local.roster.members) / 1000)

    def _find(self) -> None:
        paths = {device: (link, link.boot) for device, link in self._neighbours.newest.items()}
        frontier = deque(paths)
        while frontier and len(paths) < len(self._local.roster.members) - 1:
            device = frontier.popleft()
            for other in self._linked_to(device, skipping=paths):
                paths[other] = (paths[device][0], self._links[other].boot)
                frontier.append(other)
        old, self._paths = self._paths, paths
        for device in old | paths:
            if old.get(device) != paths.get(device):
                self.rerouted.emit(device)
            if (device in old) != (device in paths):
                tell = partial(self._local.shielded, self.presence_changed.emit, device)
                self._local.alarm(tell).ring()


@lru_cache(maxsize=8)
def _by_tag(roster: Roster) -> dict[bytes, DeviceId]:
    return {key[:TAG_BYTES]: member.id for key, member in roster.members.items()}
