"""This device's sealing keys: used, rotated, and destroyed once no mail can need them."""

import logging
from functools import lru_cache
from typing import TypeVar

from mesh import limits
from mesh.codec import Fields, decode, pack
from mesh.crypto import Box, SealingKey, digest
from mesh.delivery.formats import Bundle, Letter, Request, Response, Sealed
from mesh.errors import MeshError, PeerError
from mesh.gossip.calendar import Calendar
from mesh.gossip.fields import Count, Key, Micros, micros
from mesh.gossip.local import Local
from mesh.gossip.ports import Vault
from mesh.gossip.records import Kind, Verified
from mesh.roster import DeviceId
from mesh.signals import Signal

log = logging.getLogger(__name__)

Sealable = Letter | Bundle | Request | Response
Content = TypeVar("Content", bound=Sealable)

_FORMAT = 1
_BINDING_BYTES = 16


class _Saved(Fields, frozen=True):
    format: Count
    keys: tuple[tuple[Key, Micros], ...] = ()  # secrets and when they were made, oldest first


class Keyring:
    def __init__(self, local: Local, calendar: Calendar, vault: Vault) -> None:
        self._local = local
        self._calendar = calendar
        self._vault = vault
        self._box = lru_cache(limits.CACHED_BOXES)(self._make_box)
        self._tender = local.alarm(self._tend)
        self.rotated: Signal[[]] = Signal()
        self._use(self._load())

    def start(self) -> None:
        self._tender.ring()

    def rotate(self) -> None:
        self._save((*self._saved, (SealingKey.generate().secret, self._local.now())))
        self.rotated.emit()

    def can_seal_to(self, key: bytes) -> bool:
        """False for a key that is no real one, and until this device has saved a key of its own."""
        try:
            self._box(self.public, key)
        except PeerError:
            return False
        return True

    def seal(self, kind: Kind, slot: str, content: Sealable, recipient_key: bytes) -> bytes:
        plain = _binding(kind, self._local.id, slot) + pack(content)
        box = self._box(self.public, recipient_key).seal(plain)
        return pack(Sealed(self.public, recipient_key, box))

    def open(self, signed: Verified, shape: type[Content]) -> tuple[Content, bytes]:
        """What is sealed in a record, and the key to seal an answer to."""
        sealed = decode(Sealed, signed.body.value)
        plain = self._box(sealed.recipient_key, sealed.sender_key).open(sealed.box)
        if not plain.startswith(_binding(signed.body.kind, signed.author, signed.body.slot)):
            raise PeerError("bad_seal")
        return decode(shape, plain[_BINDING_BYTES:]), sealed.sender_key

    def _make_box(self, ours: bytes, theirs: bytes) -> Box:
        if ours not in self._keys:
            raise PeerError("unknown_sealing_key")
        return self._keys[ours].box(theirs)

    def _tend(self) -> None:
        now = self._calendar.now()
        if not self._saved or abs(self._local.now() - self._saved[-1][1]) > micros(limits.ROTATE_S):
            self.rotate()
        # A key went out of use when the next was made.
        needed = self._saved
        while len(needed) > 1 and now - needed[1][1] > micros(limits.KEEP_SEALING_KEY_S):
            needed = needed[1:]
        if needed != self._saved:
            self._save(needed)
        self._tender.within(limits.DOUBT_S)

    def _load(self) -> tuple[tuple[bytes, int], ...]:
        content = self._vault.load()
        try:
            saved = decode(_Saved, content) if content else _Saved(_FORMAT)
        except PeerError:
            log.error("The sealing keys are damaged. Senders will seal their mail to a new one.")
            return ()
        if saved.format > _FORMAT:
            raise MeshError(
                "newer_format",
                "The sealing keys were written by a newer version of teammesh. Upgrade it.",
            )
        return saved.keys

    def _save(self, keys: tuple[tuple[bytes, int], ...]) -> None:
        self._vault.save(pack(_Saved(_FORMAT, keys)))
        self._use(keys)

    def _use(self, keys: tuple[tuple[bytes, int], ...]) -> None:
        self._saved = keys
        pairs = [SealingKey(secret) for secret, _ in keys]
        self._keys: dict[bytes, SealingKey] = {pair.public: pair for pair in pairs}
        self.public: bytes = pairs[-1].public if pairs else b""
        """The current key. Empty only until the first could be saved."""
        self._box.cache_clear()


def _binding(kind: int, author: DeviceId, slot: str) -> bytes:
    """Ties a box to its record, so that a carrier cannot sign another's box as its own."""
    return digest(f"{kind:d}/{author}/{slot}".encode(), _BINDING_BYTES)
