"""A member that runs the real engine, and besides withholds, replays, forges and floods."""

from collections import deque

from msgspec.structs import replace

from mesh import limits
from mesh.codec import pack
from mesh.delivery.formats import Receipt
from mesh.gossip import frames
from mesh.gossip.fields import NEVER
from mesh.gossip.records import ID_BYTES, Body, Kind, Record

FORGED = b"forged"
STOLEN = b"stolen "


class Rogue:
    def __init__(self, device):
        self.device = device
        self.stolen_keys = []
        self._random = device.world.random
        self._heard = deque(maxlen=300)
        self._has_flooded = False
        device.tamper = self._withhold
        device.world.network.taps.append(self._overhear)

    def _withhold(self, message):
        if not message.startswith(frames.CHANNEL):
            return message
        kept = [
            frame
            for frame in frames.decode(message)
            if isinstance(frame, frames.Hello | frames.Have) or self._random.random() < 0.6
        ]
        return frames.encode(kept)

    def _overhear(self, sender, receiver, message):
        # To have more to replay, it also hears the busiest device, as no real member could.
        near = receiver is self.device or sender.serial == 0
        if sender is self.device or not near or not message.startswith(frames.CHANNEL):
            return
        for frame in frames.decode(message):
            if isinstance(frame, frames.Push | frames.Direct):
                record = Record.parse(frame.record)
                if record.body.kind not in (Kind.LINKS, Kind.PROFILE):
                    self._heard.append(record)

    def misbehave(self):
        if not self.device.up or not self.device.ends:
            return
        self._use_stolen_keys()
        for record in self._random.sample(self._heard, min(len(self._heard), 4)):
            self._say(record.wire)
            self._forge(record)
        if self._random.random() < 0.3:
            ids = tuple(self._random.randbytes(ID_BYTES) for _ in range(20))
            self._send([frames.Have(ids), frames.Want(ids), frames.Listing("0", ())])
        if self._random.random() < 0.1 and not self._has_flooded:
            self._flood()

    def _forge(self, record):
        body, own = record.body, self.device.key
        # Another's words under its own key, and its own words under another's.
        if body.kind != Kind.SLOT:
            self._say(self._sign(replace(body, key=own.public), own))
        self._say(self._sign(replace(body, counter=body.counter + 1, value=FORGED), own))
        sender = self.device.roster.members.get(body.key)
        if body.kind == Kind.MAIL and sender:
            # A receipt for mail that was not for it.
            receipt = Receipt(bytes(8), 1, 1, ((body.slot.partition("/")[2], None),))
            self._say(self._sign(_body(Kind.RECEIPT, own, f"{sender.id}/x", pack(receipt)), own))

    def _use_stolen_keys(self):
        for key in self.stolen_keys:
            body = _body(Kind.SLOT, key, "note/0", STOLEN + key.public)
            self._say(self._sign(replace(body, counter=NEVER - self._random.randrange(99)), key))

    def _flood(self):
        self._has_flooded = True
        own = self.device.key
        slots = [f"flood/{n}" for n in range(2 * limits.MAX_RECORDS_PER_AUTHOR)]
        self._send([frames.Push(self._sign(_body(Kind.SLOT, own, s, b""), own)) for s in slots])

    def _sign(self, body, key):
        return Record.sign(body, key, self.device.roster.mesh).wire

    def _say(self, wire):
        self._send([frames.Push(wire), frames.Direct(limits.MAX_HOPS, wire)])

    def _send(self, batch):
        end = self._random.choice(list(self.device.ends.values()))
        end.network.carry(end, frames.encode(batch))


def _body(kind, key, slot, value):
    return Body(kind, key.public, slot, 1, 1, 0, NEVER, value)
