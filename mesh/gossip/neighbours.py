"""The links to other members, and the batching of frames on each."""

from collections.abc import Iterator

from mesh import limits
from mesh.gossip import frames
from mesh.gossip.frames import Frame
from mesh.gossip.local import Local
from mesh.gossip.ports import Link
from mesh.roster import DeviceId, Member
from mesh.signals import Signal

_FRAME_OVERHEAD = 64


class Neighbour:
    """One link. A device has several if an old one is half dead, or if its home was cloned."""

    def __init__(self, local: Local, member: Member, link: Link) -> None:
        self.id = member.id
        self.key = member.key
        self.boot = b""
        self.version = 0
        self.skew_s = 0.0
        """How far its clock is ahead of this device's."""
        self.open = True
        self.link = link
        self._batch: list[Frame] = []
        self._batch_bytes = 0
        self._flusher = local.alarm(self.flush)

    @property
    def congested(self) -> bool:
        return self.link.backlog > limits.CONGESTED_BYTES

    def send(self, frame: Frame, size: int = 0, *, at_once: bool = False) -> None:
        """Queues a frame of about `size` bytes. Those of one turn of the loop go together."""
        self._batch.append(frame)
        self._batch_bytes += size + _FRAME_OVERHEAD
        if at_once or self._batch_bytes >= limits.BATCH_BYTES:
            self.flush()
        elif len(self._batch) == 1:
            self._flusher.within(0)

    def flush(self) -> None:
        self._flusher.cancel()
        batch, self._batch, self._batch_bytes = self._batch, [], 0
        if batch and self.open and self.link.backlog < limits.MAX_BACKLOG_BYTES:
            self.link.send(frames.encode(batch))


class Neighbours:
    """The links on which a `Hello` has come."""

    def __init__(self) -> None:
        self._all: list[Neighbour] = []
        self.newest: dict[DeviceId, Neighbour] = {}
        self.added: Signal[[Neighbour]] = Signal()
        self.removed: Signal[[Neighbour]] = Signal()

    def __iter__(self) -> Iterator[Neighbour]:
        return iter(tuple(self._all))

    def add(self, neighbour: Neighbour) -> None:
        self._all.append(neighbour)
        self.newest[neighbour.id] = neighbour
        self.added.emit(neighbour)

    def remove(self, neighbour: Neighbour) -> None:
        neighbour.open = False
        if neighbour in self._all:
            self._all.remove(neighbour)
            self.newest = {other.id: other for other in self._all}
            self.removed.emit(neighbour)
