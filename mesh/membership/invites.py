"""Invite codes, and the issuer's book of them.

A code is the checked text of a version byte, the issuer's key and a 16-byte secret. The book keeps
only a hash of each secret, and judges expiry by the issuer's own clock.
"""

import logging
import secrets
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel

from mesh.crypto import KEY_BYTES, PublicKey, digest
from mesh.crypto.hashing import from_checked_text, to_checked_text
from mesh.errors import MeshError, PeerError
from mesh.membership import files
from mesh.membership.limits import CLOSED_INVITES_KEPT, MAX_OPEN_INVITES

logger = logging.getLogger(__name__)

_CODE_VERSION = 1
_SECRET_BYTES = 16

InviteState = Literal["open", "spent", "expired", "cancelled"]


@dataclass(frozen=True)
class InviteCode:
    issuer: PublicKey
    secret: bytes = field(repr=False)

    @property
    def text(self) -> str:
        return to_checked_text(bytes([_CODE_VERSION]) + self.issuer + self.secret)

    @classmethod
    def parse(cls, text: str) -> Self:
        try:
            data = from_checked_text(text)
        except ValueError:
            raise _invalid("That is not an invite code, or it was cut or mistyped.") from None
        if len(data) == KEY_BYTES:
            raise MeshError(
                "invalid_invite",
                "That is a key or a mesh's id, not an invite code. "
                "To join a mesh by its id, run `mesh join --mesh ID`.",
            )
        if data[:1] != bytes([_CODE_VERSION]) or len(data) != 1 + KEY_BYTES + _SECRET_BYTES:
            raise _invalid("That code is from another version of teammesh.")
        return cls(PublicKey(data[1:-_SECRET_BYTES]), data[-_SECRET_BYTES:])


class Invite(BaseModel, defer_build=True):
    secret_hash: str
    uses: int
    expires_at: float
    used_by: tuple[str, ...] = ()
    cancelled: bool = False

    @property
    def id(self) -> str:
        return self.secret_hash[:8]

    def state(self, now: float) -> InviteState:
        if self.cancelled:
            return "cancelled"
        if len(self.used_by) >= self.uses:
            return "spent"
        return "expired" if now >= self.expires_at else "open"


class _Book(files.Stored):
    issuer: bytes
    invites: list[Invite]


class Invites:
    def __init__(self, home: Path, issuer: PublicKey) -> None:
        self._path = home / "invites.json"
        self._issuer = issuer
        try:
            book = files.load(self._path, _Book)
        except ValueError:
            logger.error("%s is damaged, so its invites no longer work", self._path)
            book = None
        self.all = book.invites if book and book.issuer == issuer else []

    def issue(self, uses: int, expires_at: float, now: float) -> tuple[InviteCode, Invite]:
        still_open = [invite for invite in self.all if invite.state(now) == "open"]
        closed = [invite for invite in self.all if invite.state(now) != "open"]
        if len(still_open) >= MAX_OPEN_INVITES:
            raise MeshError(
                "too_many_invites",
                f"This device has {MAX_OPEN_INVITES} open invites. Cancel some with "
                "`mesh invite --cancel ID`, or let one code serve many with `--uses`.",
            )
        code = InviteCode(self._issuer, secrets.token_bytes(_SECRET_BYTES))
        invite = Invite(secret_hash=_hash(code.secret), uses=uses, expires_at=expires_at)
        self._save([*closed[-CLOSED_INVITES_KEPT:], *still_open, invite])
        return code, invite

    def cancel(self, id_or_code: str) -> Invite:
        typed = id_or_code.strip().lower()
        found = next((invite for invite in self.all if invite.id == typed), None)
        try:
            found = found or self._holding(InviteCode.parse(typed).secret)
        except (MeshError, PeerError):
            raise MeshError(
                "unknown_invite", "This device issued no such invite. See `mesh invite --list`."
            ) from None
        return self._update(found, cancelled=True)

    def check(self, secret: bytes, now: float) -> Invite:
        """The open invite with this secret, or a `PeerError` that says what became of it."""
        invite = self._holding(secret)
        if (state := invite.state(now)) != "open":
            raise PeerError(f"invite_{state}")
        return invite

    def spend(self, invite: Invite, name: str) -> None:
        self._update(invite, used_by=(*invite.used_by, name))

    def drop_all(self) -> None:
        self._save([])

    def _holding(self, secret: bytes) -> Invite:
        wanted = _hash(secret)
        for invite in self.all:
            if secrets.compare_digest(invite.secret_hash, wanted):
                return invite
        raise PeerError("invite_unknown")

    def _update(self, invite: Invite, **changes: object) -> Invite:
        changed = invite.model_copy(update=changes)
        self._save([changed if other is invite else other for other in self.all])
        return changed

    def _save(self, invites: list[Invite]) -> None:
        files.save(self._path, _Book(issuer=self._issuer, invites=invites))
        self.all = invites


def _hash(secret: bytes) -> str:
    return digest(b"teammesh/1/invite\0" + secret).hex()


def _invalid(cause: str) -> MeshError:
    return MeshError("invalid_invite", f"{cause} Copy it whole from `mesh invite` on an admin.")
