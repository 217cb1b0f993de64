"""What each device says of itself, and how others notice that it has lost its memory.

Receipts carry a serial that only grows, and a profile says from which serial each recent boot
began. A boot that began below a receipt of the boot before has lost what that receipt confirmed.
"""

from collections.abc import Sequence
from itertools import pairwise

from mesh import limits
from mesh.codec import decode_stored, pack
from mesh.delivery.formats import Profile, Receipt
from mesh.delivery.keyring import Keyring
from mesh.errors import PeerError
from mesh.gossip.local import Local
from mesh.gossip.presence import Announcer
from mesh.gossip.records import Kind, Verified
from mesh.gossip.replica import Replica
from mesh.roster import DeviceId
from mesh.signals import Signal

_SCHEMA = [
    """
    CREATE TABLE last_receipts (
        device TEXT,
        boot BLOB,
        serial INTEGER NOT NULL,
        edition INTEGER NOT NULL,
        PRIMARY KEY (device, boot)
    ) WITHOUT ROWID
    """
]
# Long enough for a clone to be noticed first, so that two of them do not outbid each other.
_OUTBID_S = 1


class Profiles:
    def __init__(
        self, local: Local, replica: Replica, keyring: Keyring, announcer: Announcer
    ) -> None:
        self._local = local
        self._replica = replica
        self._keyring = keyring
        self._announcer = announcer
        local.storage.migrate("profiles", _SCHEMA)
        this_boot = (local.boot, local.recall("serial", 0))
        earlier = ((boot, serial) for boot, serial in local.recall("boots", ()))
        self._boots = (*earlier, this_boot)[-limits.REMEMBERED_BOOTS :]
        self._addresses: tuple[str, ...] = ()
        self._sealing_keys: dict[DeviceId, bytes] = {}
        self._publisher = local.alarm(self._publish)

        self.changed: Signal[[DeviceId, Profile]] = Signal()
        self.forgot: Signal[[DeviceId]] = Signal()
        """In a transaction: a device no longer has all that it confirmed."""

        replica.checks[Kind.PROFILE] = _read
        replica.arrived[Kind.PROFILE].connect(self._learn)
        replica.ended[Kind.PROFILE].connect(lambda s: self._sealing_keys.pop(s.author, None))
        keyring.rotated.connect(self.publish)
        announcer.cured.connect(self.publish)

    def of(self, device: DeviceId) -> Profile | None:
        entry = self._replica.table.get(Kind.PROFILE, "", device)
        return _read(entry.signed) if entry and entry.live else None

    def sealing_key(self, device: DeviceId) -> bytes | None:
        if device not in self._sealing_keys and (profile := self.of(device)):
            self._sealing_keys[device] = profile.sealing_key
        key = self._sealing_keys.get(device)
        return key if key and self._keyring.can_seal_to(key) else None

    # This device's own

    def set_addresses(self, addresses: Sequence[str]) -> None:
        self._addresses = tuple(addresses[: limits.MAX_ADDRESSES])
        self.publish()

    def publish(self) -> None:
        self._publisher.ring()

    def _publish(self) -> None:
        if not self._keyring.public or self._announcer.cloned:
            return
        profile = Profile(self._keyring.public, self._addresses, self._boots)
        if profile != self.of(self._local.id):
            with self._local.storage.transaction():
                self._local.note("boots", self._boots)
                self._replica.publish(Kind.PROFILE, "", pack(profile))
            # Editions must not go back in a power cut, even if the clock does.
            self._local.storage.when_synced(lambda: None)

    def edition(self) -> int:
        entry = self._replica.table.get(Kind.PROFILE, "", self._local.id)
        return entry.signed.body.counter if entry else 0

    def next_serial(self) -> int:
        serial: int = self._local.recall("serial", 0) + 1
        self._local.note("serial", serial)
        return serial

    # Other devices'

    def _learn(self, signed: Verified) -> None:
        device, profile = signed.author, _read(signed)
        if device == self._local.id:
            if profile.boots[-1][0] != self._local.boot:
                self._publisher.within(_OUTBID_S)
            return
        self._sealing_keys.pop(device, None)
        self._local.storage.on_rollback(lambda: self._sealing_keys.pop(device, None))
        self._check_memory(signed)
        self._local.storage.after_commit(lambda: self.changed.emit(device, profile))

    def note_receipt(self, device: DeviceId, receipt: Receipt) -> None:
        self._local.storage.execute(
            "INSERT INTO last_receipts VALUES (?, ?, ?, ?)"
            " ON CONFLICT DO UPDATE SET serial = max(serial, excluded.serial)",
            (device, receipt.boot, receipt.serial, receipt.edition),
        )
        if entry := self._replica.table.get(Kind.PROFILE, "", device):
            self._check_memory(entry.signed)

    def _check_memory(self, profile: Verified) -> None:
        boots = _read(profile).boots
        # A receipt can outrun the profile that lists its boot. It is judged when that has come.
        earlier = self._local.storage.all(
            "DELETE FROM last_receipts WHERE device = ? AND boot != ? AND edition < ?"
            " RETURNING boot, serial",
            (profile.author, boots[-1][0], profile.body.counter),
        )
        kept_after = {boot: serial for (boot, _), (_, serial) in pairwise(boots)}
        kept_from_before = boots[0][1]
        if any(serial > kept_after.get(boot, kept_from_before) for boot, serial in earlier):
            self._local.shielded(self.forgot.emit, profile.author)


def _read(signed: Verified) -> Profile:
    if signed.body.slot:
        raise PeerError("bad_slot")
    return decode_stored(Profile, signed.body.value)
