"""Requests to be admitted, which wait in memory for an admin.

A knock is a signature by the key that asks, then the MessagePack array `[key, name, line]`. Any
member takes one and passes it on, and none can alter it. A knock with a line asks to replace a key.
"""

from dataclasses import dataclass, field
from typing import Self

from msgspec.msgpack import Decoder

from mesh.codec import decode, pack
from mesh.crypto import SIGNATURE_BYTES, PublicKey, SigningKey
from mesh.errors import MeshError, PeerError
from mesh.membership.limits import KNOCK_LIFETIME_S, KNOCK_RELAY_INTERVAL_S, MAX_KNOCKS
from mesh.roster import Roster
from mesh.roster.statements import MAX_STATEMENT_BYTES, Line, UncheckedLine, is_name, verified_line

_BODY = Decoder(tuple[bytes, str, UncheckedLine])


@dataclass(frozen=True)
class Knock:
    key: PublicKey
    name: str
    line: Line
    raw: bytes = field(repr=False)

    @classmethod
    def sign(cls, key: SigningKey, mesh: PublicKey, name: str, line: Line = ()) -> Self:
        body = pack([key.public, name, line])
        return cls(key.public, name, line, key.sign("knock", mesh, body) + body)

    @classmethod
    def verify(cls, raw: bytes, mesh: PublicKey) -> Self:
        if len(raw) > MAX_STATEMENT_BYTES:
            raise PeerError("too_large")
        signature, body = raw[:SIGNATURE_BYTES], raw[SIGNATURE_BYTES:]
        key, name, steps = decode(_BODY, body)
        if not is_name(name):
            raise PeerError("bad_knock")
        asker = PublicKey(key)
        asker.verify("knock", mesh, body, signature)
        return cls(asker, name, verified_line(steps, asker, mesh), raw)

    @property
    def replaces(self) -> PublicKey | None:
        return self.line[-1].key if self.line else None

    def can_be_approved(self, roster: Roster) -> bool:
        if self.key in roster.members or self.key == roster.mesh or roster.is_barred(self.key):
            return False
        if self.replaces is None:
            return True
        old, admission = roster.members.get(self.replaces), roster.admission(self.replaces)
        if old is None or admission is None:
            return False
        return not old.admin and (admission.name, admission.line) == (self.name, self.line[:-1])


def awaiting_approval(key: PublicKey, afterwards: str) -> MeshError:
    command = f"mesh approve {key.fingerprint}"
    return MeshError(
        "awaiting_approval",
        f"No admin has approved this yet. Ask one to run `{command}`. {afterwards}",
        command=command,
        fingerprint=key.fingerprint,
    )


class Knocks:
    def __init__(self) -> None:
        self._heard: dict[PublicKey, tuple[Knock, float]] = {}

    def hear(self, knock: Knock, roster: Roster, now: float) -> bool:
        """Notes a knock, and says whether to pass it on. Raises `PeerError` if there is no room."""
        if not knock.can_be_approved(roster):
            return False
        waiting = self.waiting(roster, now)
        if knock.key in self._heard:
            if now - self._heard[knock.key][1] < KNOCK_RELAY_INTERVAL_S:
                return False
        # Strangers who fill the room must not keep a member from replacing its key.
        elif sum(other.replaces == knock.replaces for other in waiting) >= MAX_KNOCKS:
            raise PeerError("too_many_knocks")
        self._heard[knock.key] = knock, now
        return True

    def waiting(self, roster: Roster, now: float) -> list[Knock]:
        self._heard = {
            key: (knock, at)
            for key, (knock, at) in self._heard.items()
            if now - at < KNOCK_LIFETIME_S and knock.can_be_approved(roster)
        }
        return [knock for knock, _ in self._heard.values()]
