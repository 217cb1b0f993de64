"""Which members to keep links to.

In a small mesh, all. In a large one the members stand on a ring in the order of their ids, and a
device links both ways at a few distances that grow geometrically, as in Chord (Stoica et al.,
2001). An absent device's place is taken by the next one that is online.
"""

import math
from collections import OrderedDict

from mesh import limits
from mesh.gossip.local import Local
from mesh.gossip.neighbours import Neighbours
from mesh.gossip.routes import Routes
from mesh.roster import DeviceId
from mesh.signals import Signal


class Overlay:
    def __init__(self, local: Local, neighbours: Neighbours, routes: Routes) -> None:
        self._local = local
        self._neighbours = neighbours
        self._routes = routes
        self._correspondents: OrderedDict[DeviceId, float] = OrderedDict()
        self._backbone: list[DeviceId] = []
        self._chooser = local.alarm(self.choose)
        self.wanted: list[DeviceId] = []
        self.changed: Signal[[]] = Signal()

    def correspond(self, device: DeviceId) -> None:
        """Asks for a link to a device that is being written to."""
        if len(self._local.roster.members) <= limits.FULL_MESH_DEVICES:
            return
        known = self._correspondents.pop(device, None) is not None
        self._correspondents[device] = self._local.clock.uptime()
        if len(self._correspondents) > limits.MAX_CORRESPONDENTS:
            self._correspondents.popitem(last=False)
        if not known:
            self._tell()

    def choose(self) -> None:
        peers = [member.id for member in self._local.peers()]
        if len(peers) < limits.FULL_MESH_DEVICES:
            self._backbone = peers
            self._correspondents.clear()
        else:
            self._backbone = self._on_ring(peers) + self._probes(peers)
            recent = self._local.clock.uptime() - limits.CORRESPONDENT_S
            self._correspondents = OrderedDict(
                (device, at) for device, at in self._correspondents.items() if at > recent
            )
            self._chooser.within(limits.OVERLAY_S)
        self._tell()

    def _on_ring(self, peers: list[DeviceId]) -> list[DeviceId]:
        onward = sorted(peers, key=lambda device: (device < self._local.id, device))
        chosen = []
        for ring in (onward, onward[::-1]):
            for step in range(math.ceil(math.log(len(ring) / 2, limits.RING_STRIDE))):
                place = limits.RING_STRIDE**step - 1
                online = (device for device in ring[place:] if self._routes.next_hop(device))
                chosen += [ring[place], next(online, ring[place])]
        return chosen

    def _probes(self, peers: list[DeviceId]) -> list[DeviceId]:
        if not self.wanted:
            return []  # nobody has been tried yet, so everyone seems absent
        absent = [device for device in peers if not self._routes.next_hop(device)]
        count = limits.PROBES_WHEN_ALONE
        if self._neighbours.newest:
            # Those that are online share the work, or all of them would dial one that returns.
            share = min(len(absent) / (len(peers) + 1 - len(absent)), 1)
            count = int(limits.PROBES * share + self._local.random.random())
        return self._local.random.sample(absent, min(count, len(absent)))

    def _tell(self) -> None:
        wanted = sorted({*self._backbone, *self._correspondents})
        if wanted != self.wanted:
            self.wanted = wanted
            self.changed.emit()
