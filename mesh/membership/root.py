"""What takes the recovery phrase: making admins, and ending them.

These functions only compute the next roster. The root's secret is never stored.
"""

import time

from mesh.crypto import PublicKey, SigningKey
from mesh.crypto.phrases import root_of
from mesh.errors import MeshError
from mesh.roster import Kind, Roster, Statement
from mesh.roster.statements import Line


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
