"""Turning what a user typed into a key, and a key into words for the user."""

import difflib
from collections.abc import Collection
from datetime import UTC, datetime

from mesh.crypto import PublicKey
from mesh.errors import MeshError
from mesh.names import fold
from mesh.roster import Exit, Roster, Statement


def name_of(roster: Roster, key: PublicKey) -> str:
    if key == roster.mesh:
        return "the recovery phrase"
    if member := roster.members.get(key):
        return member.name
    admission = roster.admission(key)
    return admission.name if admission else key.fingerprint


def matching(roster: Roster, typed: str, among: Collection[PublicKey]) -> list[PublicKey]:
    """The keys that `typed` can mean. A key or fingerprint beats a name that imitates one."""
    return [key for key in among if key.matches(typed)] or [
        key
        for key in among
        if (admission := roster.admission(key))
        and fold(typed) in (fold(admission.name), fold(name_of(roster, key)))
    ]


def resolve(roster: Roster, typed: str, among: Collection[PublicKey]) -> PublicKey:
    found = matching(roster, typed, among)
    if len(found) == 1:
        return found[0]
    if found:
        choices = [describe(s) for key in found if (s := roster.admission(key))]
        raise MeshError(
            "ambiguous_device",
            f"More than one device is named {typed}. Give the fingerprint of the one you mean, "
            "which `mesh key show` prints on it:\n  " + "\n  ".join(choices),
        )
    near = difflib.get_close_matches(fold(typed), [name_of(roster, key) for key in among])
    hint = f"Did you mean {' or '.join(near)}?" if near else "`mesh peer list` shows them."
    raise MeshError(
        "unknown_device", f"No device is named {typed[:80]!r}. {hint}", suggestions=near
    )


def describe(admission: Statement) -> str:
    return f"{admission.name} ({admission.subject.fingerprint}, admitted {date_of(admission)})"


def date_of(statement: Statement) -> str:
    return datetime.fromtimestamp(statement.signed_at, UTC).strftime("%Y-%m-%d %H:%M UTC")


def explain_exit(roster: Roster, key: PublicKey, ended: Exit) -> str:
    """Why this device is out, and its way back."""
    statement = ended.statement
    rejoin = "To join again as a new device, run `mesh leave`, then `mesh join`."
    match ended.reason:
        case "revoked":
            cause = f"was revoked by {name_of(roster, statement.issuer)} on {date_of(statement)}"
            if statement.issuer != roster.mesh:
                rejoin += " If a thief did it, the recovery phrase undoes it: `mesh key recover`."
        case "orphaned":
            cause = "was admitted by an admin that has since been ended, and was not kept"
            rejoin = (
                f"An admin brings it back with `mesh peer add {key} --name {name_of(roster, key)}`."
            )
        case "replaced":
            cause = f"has a key that was replaced on {date_of(statement)}, so it is an old copy"
        case "left":
            cause = f"left on {date_of(statement)}"
    return f"This device is out of {roster.name or 'its mesh'}: it {cause}. {rejoin}"
