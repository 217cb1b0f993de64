"""What an admin leaves behind. Ending it voids all it signed, unless the root signs that again."""

from dataclasses import dataclass
from typing import Self

from mesh.crypto import PublicKey
from mesh.roster.roster import Roster
from mesh.roster.statements import Kind, Statement


@dataclass(frozen=True)
class Legacy:
    """The devices whose standing rests on one admin, each with the statement that admitted it."""

    admitted: dict[PublicKey, Statement]
    """Those that only this admin admitted. They are out unless they are kept."""

    revoked: dict[PublicKey, Statement]
    """Those that only this admin revoked. Each was either a danger or a thief's victim."""

    returning: frozenset[PublicKey]
    """Those of `revoked` that someone else admitted. They are back unless revoked again."""

    @classmethod
    def of(cls, roster: Roster, admin: PublicKey) -> Self:
        signed = [s for s in roster.statements.values() if s.issuer == admin]
        rest = Roster(roster.mesh, (s for s in roster.statements.values() if s.issuer != admin))
        revocations = {s.subject for s in signed if s.kind is Kind.REVOKE}
        replaced = {key for s in signed for key in s.former_keys}
        standing = {
            key: admission
            for key in {s.subject for s in signed} - replaced - {admin}
            if not rest.is_barred(key) and (admission := roster.admission(key))
        }
        admitted = {
            key: admission
            for key, admission in standing.items()
            if key not in revocations and key not in rest.members
        }
        # An admin's revocation of another admin never counted, so there is nothing to decide.
        void = {key for key in revocations if key in rest.members and rest.members[key].admin}
        revoked = {key: standing[key] for key in standing.keys() & revocations - void}
        returning = frozenset(revoked.keys() & rest.members.keys())
        if roster.is_ended_by_root(admin):
            # These came back when the root ended the admin, which settled them.
            return cls(
                admitted, {k: s for k, s in revoked.items() if k not in returning}, frozenset()
            )
        return cls(admitted, revoked, returning)
