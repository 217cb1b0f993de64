"""What takes the recovery phrase: making admins, and ending them.

These functions only compute the next roster. The root's secret is never stored.
"""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

from mesh.crypto import PublicKey, SigningKey
from mesh.crypto.phrases import root_of
from mesh.errors import MeshError
from mesh.membership.lookup import describe, resolve
from mesh.roster import Kind, Roster, Statement
from mesh.roster.legacy import Legacy
from mesh.roster.statements import Line

Selection = Literal["all", "none"] | Sequence[str]
"""Devices, each by its name, fingerprint or key."""


def root_for(roster: Roster, phrase: str | None) -> SigningKey:
    if phrase is None:
        raise MeshError(
            "phrase_required", "Making or ending an admin takes the mesh's recovery phrase."
        )
    root = root_of(phrase)
    if root.public != roster.mesh:
        raise MeshError(
            "wrong_phrase",
            f"That is the recovery phrase of another mesh. Use the one for {roster.name}.",
        )
    return root


def by_root(
    root: SigningKey, kind: Kind, subject: PublicKey, name: str = "", line: Line = ()
) -> Statement:
    return Statement.sign(root, root.public, kind, subject, name, line, now=time.time())


def founded(root: SigningKey, mesh_name: str, founder: PublicKey, name: str) -> Roster:
    title = by_root(root, Kind.FOUND, root.public, mesh_name)
    return Roster(root.public, [title, by_root(root, Kind.APPOINT, founder, name)])


def with_admin(roster: Roster, root: SigningKey, key: PublicKey) -> Roster:
    """`roster` with a present or former member as an admin, whatever other admins said."""
    admission = roster.admission(key)
    if key in roster.members and roster.members[key].admin:
        return roster
    if admission:
        appointment = by_root(root, Kind.APPOINT, key, admission.name, admission.line)
        roster = roster.merged([appointment.raw])
    if key not in roster.members:
        raise MeshError(
            "key_ended",
            "That key has left, or was ended with the recovery phrase, which is final. "
            "On its device, run `mesh leave` for a new key, then try again.",
        )
    return roster


def check_not_last_admin(roster: Roster, key: PublicKey) -> None:
    if [each for each, member in roster.members.items() if member.admin] == [key]:
        raise MeshError(
            "last_admin",
            f"{roster.members[key].name} is the last admin, and a mesh needs one to admit and "
            "revoke. First make another, with `mesh key appoint NAME` or `mesh key recover`.",
        )


@dataclass(frozen=True)
class Settlement:
    """The user's choice of what stays of all that an admin signed."""

    kept: list[Statement]
    """Admissions that the root signs again."""
    revoked: list[Statement]
    """Admissions of the devices whose revocation the root signs again."""
    dropped: list[Statement]
    """Admissions that lapse. Any admin can admit these devices again."""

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
        if roster.is_ended_by_root(admin):
            # The choice was made then. All that is left to do is to keep more.
            legacy, keep = replace(legacy, returning=frozenset()), keep or "none"
        concerned = legacy.admitted | legacy.revoked
        if keep is None and (asked := legacy.admitted.keys() - {here}):
            raise _choice_required(
                "keep",
                "Ending this admin also ends the admissions that it signed. Say which stay, with "
                "--keep NAME,... or all or none. Leave out any device that you do not know",
                [concerned[key] for key in asked],
            )
        kept = {
            here,
            *_selected(roster, keep, legacy.admitted),
            *_selected(roster, undo, legacy.revoked),
        }
        if undo is None and (asked := set(legacy.returning) - kept):
            raise _choice_required(
                "undo",
                "This admin revoked devices, rightly or in a thief's hands. Say which come back, "
                "with --undo NAME,... or all or none. The others stay revoked for good",
                [concerned[key] for key in asked],
            )
        revoked = set() if undo is None else legacy.revoked.keys() - kept
        return cls(
            kept=[s for key, s in concerned.items() if key in kept],
            revoked=[s for key, s in concerned.items() if key in revoked],
            dropped=[s for key, s in concerned.items() if key not in kept | revoked],
        )

    def applied(self, roster: Roster, root: SigningKey, ending: Statement) -> Roster:
        """`roster` with the statement that ends the admin, and the root's word for what stays."""
        admissions = (by_root(root, Kind.ADMIT, s.subject, s.name, s.line) for s in self.kept)
        revocations = (by_root(root, Kind.REVOKE, s.subject) for s in self.revoked)
        return roster.merged(statement.raw for statement in (ending, *admissions, *revocations))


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


def _choice_required(flag: str, question: str, devices: list[Statement]) -> MeshError:
    ordered = sorted(devices, key=lambda admission: admission.signed_at)
    return MeshError(
        "choice_required",
        f"{question}:\n" + "\n".join(f"  {describe(admission)}" for admission in ordered),
        choice=flag,
        devices=[{"name": s.name, "fingerprint": s.subject.fingerprint} for s in ordered],
    )
