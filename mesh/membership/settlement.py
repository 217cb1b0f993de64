"""Ending an admin voids all that it signed. The user chooses what the root signs again."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, Self

from mesh.crypto import PublicKey, SigningKey
from mesh.errors import MeshError
from mesh.membership.lookup import describe, resolve
from mesh.membership.root import by_root
from mesh.roster import Kind, Roster, Statement
from mesh.roster.legacy import Legacy

Selection = Literal["all", "none"] | Sequence[str]
"""Devices, each by its name, fingerprint or key."""

_QUESTIONS = {
    "keep": "Ending this admin voids all that it signed. Say which devices are to be in the mesh, "
    "with --keep NAME,... or all or none. Leave out any that you do not know. One that it revoked "
    "comes back only if you name it",
    "undo": "This admin revoked devices, rightly or in a thief's hands. Say which come back, with "
    "--undo NAME,... or all or none. The others stay revoked for good",
}


def check_not_last_admin(roster: Roster, key: PublicKey) -> None:
    if [each for each, member in roster.members.items() if member.admin] == [key]:
        raise MeshError(
            "last_admin",
            f"{roster.members[key].name} is the last admin, and a mesh needs one to admit and "
            "revoke. First make another, with `mesh key appoint NAME` or `mesh key recover`.",
        )


@dataclass(frozen=True)
class Settlement:
    """The devices whose standing rested on the admin, by their fate. Each is its admission."""

    kept: list[Statement] = field(default_factory=list)
    """The root admits these again."""
    revoked: list[Statement] = field(default_factory=list)
    """The root revokes these again."""
    dropped: list[Statement] = field(default_factory=list)
    """These were members, and are out until any admin admits them."""
    left_out: list[Statement] = field(default_factory=list)
    """These were revoked by the admin, and likewise stay out until any admin admits them."""

    @classmethod
    def choose(
        cls,
        roster: Roster,
        admin: PublicKey,
        here: PublicKey,
        keep: Selection | None,
        undo: Selection | None,
    ) -> Self:
        """`keep` picks among the admin's admissions and `undo` among its revocations.

        Raises `choice_required` where either answer could do harm. The device `here` is kept,
        since whoever holds the phrase is using it.
        """
        legacy = Legacy.of(roster, admin)
        undecided = legacy.admitted.keys() | (legacy.revoked.keys() if undo is None else set())
        if keep is None and undecided - {here}:
            raise _choice_required("keep", legacy, undecided - {here})
        kept = {
            here,
            *_selected(roster, keep, legacy.admitted),
            *_selected(roster, undo, legacy.revoked),
        }
        if undo is None and legacy.returning - kept:
            raise _choice_required("undo", legacy, legacy.returning - kept)
        still_out = [s for key, s in legacy.revoked.items() if key not in kept]
        return cls(
            kept=[s for key, s in (legacy.admitted | legacy.revoked).items() if key in kept],
            revoked=[] if undo is None else still_out,
            dropped=[s for key, s in legacy.admitted.items() if key not in kept],
            left_out=still_out if undo is None else [],
        )

    def applied(self, roster: Roster, root: SigningKey, *ending: Statement) -> Roster:
        """`roster` with the statement that ends the admin, and the root's word for what stays."""
        admissions = (by_root(root, Kind.ADMIT, s.subject, s.name, s.line) for s in self.kept)
        revocations = (by_root(root, Kind.REVOKE, s.subject) for s in self.revoked)
        return roster.merged(statement.raw for statement in (*ending, *admissions, *revocations))


def _selected(
    roster: Roster, selection: Selection | None, offered: Iterable[PublicKey]
) -> set[PublicKey]:
    if selection == "all":
        return set(offered)
    if selection is None or selection == "none":
        return set()
    # A thief can admit a key under a name that it has just revoked, so former members compete too.
    everyone = [*roster.members, *roster.former_members()]
    contenders = [key for key in everyone if not roster.is_final(key)]
    return {resolve(roster, typed, contenders) for typed in selection}


def _choice_required(flag: str, legacy: Legacy, keys: Collection[PublicKey]) -> MeshError:
    admissions = legacy.admitted | legacy.revoked
    devices = sorted((admissions[key] for key in keys), key=lambda s: (s.signed_at, s.name))
    lines = (
        f"\n  {describe(s)}" + ", revoked by it" * (s.subject in legacy.revoked) for s in devices
    )
    return MeshError(
        "choice_required",
        f"{_QUESTIONS[flag]}:{''.join(lines)}",
        choice=flag,
        devices=[
            {
                "name": s.name,
                "fingerprint": s.subject.fingerprint,
                "revoked": s.subject in legacy.revoked,
            }
            for s in devices
        ],
    )
