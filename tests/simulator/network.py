"""Links between simulated devices: dialled as each engine wants, and as bad as a test asks."""

from mesh.errors import PeerError
from mesh.gossip.frames import CHANNEL


class End:
    """One device's end of a link."""

    backlog = 0

    def __init__(self, network, device, dialled):
        self.network = network
        self.device = device
        self.dialled = dialled
        self.other = self.neighbour = None
        self.open = True
        self.last_arrival = 0.0

    def send(self, message):
        if self.open and (message := self.device.tamper(message)):
            self.network.carry(self, message)

    def receive(self, message):
        if not self.open:
            return
        try:
            if message.startswith(CHANNEL):
                self.device.engine.receive(self.neighbour, message)
            else:
                self.device.hear_statements(message)
        except PeerError:
            self.close()

    def close(self, noticed_after_s=None):
        """The other end reads what is on its way, and notices then or `noticed_after_s` later."""
        if self.open:
            self.open = False
            del self.device.ends[self.other.device]
            if self.device.up:
                self.device.engine.link_closed(self.neighbour)
            timeline = self.network.timeline
            delay_s = max(self.last_arrival - timeline.now, 0) + (noticed_after_s or 0.001)
            timeline.later(delay_s, self.other.close)
            self.network.dial_soon(self.device, self.network.REDIAL_S)


class Network:
    REDIAL_S = 1
    SILENCE_S = 6
    """How long it takes to notice that a link is dead."""

    def __init__(self, timeline, random):
        self.timeline = timeline
        self._random = random
        self.delay_s = (0.001, 0.002)
        self.loss = 0.0
        """The share of link messages that vanish. TCP is kinder: it delays them, or breaks."""
        self.reordering = 0.0
        self.blocked = lambda one, other: False
        self.taps = []
        """Each is called with the sender, the receiver and the bytes of every link message."""
        self._dialling = set()

    def carry(self, end, message):
        sender, receiver = end.device, end.other.device
        sender.bytes_sent += len(message)
        for tap in self.taps:
            tap(sender, receiver, message)
        if self.blocked(sender, receiver) or self._random.random() < self.loss:
            return
        arrival = self.timeline.now + self._random.uniform(*self.delay_s)
        if self._random.random() >= self.reordering:
            arrival = max(arrival, end.last_arrival + 1e-6)
        end.last_arrival = max(arrival, end.last_arrival)
        self.timeline.later(arrival - self.timeline.now, lambda: end.other.receive(message))

    def dial_soon(self, device, delay_s=0.01):
        if device not in self._dialling:
            self._dialling.add(device)
            self.timeline.later(delay_s, lambda: self._dial(device))

    def _dial(self, device):
        self._dialling.remove(device)
        if not device.up:
            return
        for end in list(device.ends.values()):
            if end.dialled and end.other.device.id not in device.wanted():
                end.close()
        for identifier in device.wanted():
            for peer in device.world.by_id[identifier]:
                busy = peer in device.ends or device in peer.ends
                if peer.up and not busy and not self.blocked(device, peer):
                    self._connect(device, peer)

    def _connect(self, dialler, listener):
        # As on a real link, each shows what makes it a member, and is told if it is one no more.
        for guest, host in ((dialler, listener), (listener, dialler)):
            host.learn(guest.roster.credentials(guest.key.public))
            if guest.key.public not in host.roster.members:
                guest.learn(host.roster.proof_of_exit(guest.key.public))
                return
        if dialler.key.public not in listener.roster.members:
            return
        near, far = End(self, dialler, dialled=True), End(self, listener, dialled=False)
        near.other, far.other = far, near
        for end in (near, far):
            end.device.ends[end.other.device] = end
            end.device.tell_statements(end)
            end.neighbour = end.device.engine.link_opened(end.other.device.key.public, end)
