"""Letting devices in and putting them out: with an admin's key, or with the recovery phrase."""

import time
from pathlib import Path

from mesh.crypto import PublicKey
from mesh.errors import MeshError, PeerError
from mesh.membership.invites import Invite, InviteCode, Invites
from mesh.membership.keyring import Keyring
from mesh.membership.knocks import Knock, Knocks
from mesh.membership.root import by_root, root_for, with_admin
from mesh.membership.settlement import Settlement
from mesh.names import checked_name
from mesh.roster import Kind, Member, Roster, Statement
from mesh.roster.statements import Line, is_name
from mesh.signals import Signal


class Admission:
    def __init__(self, home: Path, keyring: Keyring) -> None:
        self._keyring = keyring
        self._knocks = Knocks()
        self.invites = Invites(home, keyring.key)
        self.knocked: Signal[[Knock]] = Signal()

    def as_admin(self) -> Roster:
        """The roster, if this device may change it. Otherwise an error that says who may."""
        roster = self._keyring.member_roster
        if not roster.members[self._keyring.key].admin:
            admins = sorted(member.name for member in roster.members.values() if member.admin)
            raise MeshError(
                "not_allowed",
                f"Only an admin can do that. Ask the owner of {' or '.join(admins) or 'the mesh'}, "
                "or run `mesh key recover` here if you have the recovery phrase.",
            )
        return roster

    def add(self, key: PublicKey, name: str) -> Member:
        roster, name = self.as_admin(), checked_name(name, "device")
        if member := roster.members.get(key):
            if member in roster.named(name):
                return member
            raise MeshError("already_member", f"That key is already in the mesh, as {member.name}.")
        if key == roster.mesh:
            raise MeshError(
                "invalid_key",
                "That is the mesh's id. Use the key that `mesh key show` prints on the new device.",
            )
        if roster.is_barred(key):
            raise MeshError(
                "key_ended",
                "That key was revoked or has left, which is final. On its device, `mesh leave` "
                "makes a new key, and `mesh key show` prints it.",
            )
        if roster.named(name):
            raise name_in_use(name, "--name")
        # A device whose admin was ended comes back as itself, but never in a member's place.
        earlier = roster.admission(key)
        if earlier and roster.members.keys().isdisjoint(earlier.former_keys):
            return self._admit(key, name, earlier.line)
        return self._admit(key, name, ())

    def revoke(self, key: PublicKey) -> None:
        self.as_admin()
        self._sign(Kind.REVOKE, key)

    # Admins

    def appoint(self, key: PublicKey, phrase: str | None) -> Member:
        roster = self._keyring.joined_roster
        roster = with_admin(roster, root_for(roster, phrase), key)
        self._keyring.commit(roster)
        return roster.members[key]

    def revoke_admin(self, key: PublicKey, settlement: Settlement, phrase: str | None) -> None:
        """For an admin that the root has ended already, this only keeps more of its devices."""
        roster = self._keyring.joined_roster
        root = root_for(roster, phrase)
        # Revoking a key that was replaced would take its successor down too.
        ending = [] if roster.is_ended_by_root(key) else [by_root(root, Kind.REVOKE, key)]
        self._keyring.commit(settlement.applied(roster, root, *ending))

    # Invites

    def invite(self, uses: int, lifetime_s: float) -> tuple[InviteCode, Invite]:
        self.as_admin()
        now = time.time()
        return self.invites.issue(uses, now + lifetime_s, now)

    def redeem(self, key: PublicKey, secret: bytes, name: str) -> None:
        """Admits the holder of `key`, or raises `PeerError`. A refusal spends nothing."""
        roster, me = self._keyring.joined_roster, self._keyring.me
        if key in roster.members:
            return  # It did not get the answer the first time.
        invite = self.invites.check(secret, time.time())
        if me is None or not me.admin:
            raise PeerError("not_admin")
        if roster.is_barred(key) or key == roster.mesh:
            raise PeerError("not_member")
        if not is_name(name) or roster.named(name):
            raise PeerError("name_in_use")
        try:
            # Spent first: a crash in between must not leave a used code open.
            self.invites.spend(invite, name)
            self.add(key, name)
        except MeshError as error:
            raise PeerError(error.code) from error

    # Knocks

    def answer_knock(self, key: PublicKey, raw: bytes) -> None:
        """Takes a stranger's own knock, or raises `PeerError`."""
        roster = self._keyring.joined_roster
        knock = Knock.verify(raw, roster.mesh)
        if self._keyring.me is None:
            raise PeerError("out_of_mesh")
        if knock.key != key or knock.line or not knock.can_be_approved(roster):
            raise PeerError("not_member")
        self.hear(knock)

    def hear(self, knock: Knock) -> None:
        if self._knocks.hear(knock, self._keyring.joined_roster, time.monotonic()):
            self.knocked.emit(knock)

    def waiting(self) -> list[Knock]:
        roster = self._keyring.roster
        return self._knocks.waiting(roster, time.monotonic()) if roster else []

    def approve(self, key_or_fingerprint: str, name: str | None = None) -> Member:
        self.as_admin()
        knock = next(
            (each for each in self.waiting() if each.key.matches(key_or_fingerprint)), None
        )
        if knock is None:
            raise MeshError(
                "unknown_knock",
                "No waiting device has that key or fingerprint. `mesh approve` lists them. Give "
                "the whole fingerprint, as its owner reads it to you: anyone can claim a name.",
            )
        if knock.line:
            return self._admit(knock.key, knock.name, knock.line)
        return self.add(knock.key, name or knock.name)

    def _admit(self, key: PublicKey, name: str, line: Line) -> Member:
        return self._sign(Kind.ADMIT, key, name, line).members[key]

    def _sign(self, kind: Kind, subject: PublicKey, name: str = "", line: Line = ()) -> Roster:
        before, signer = self._keyring.joined_roster, self._keyring.signing_key
        statement = Statement.sign(signer, before.mesh, kind, subject, name, line, now=time.time())
        after = before.merged([statement.raw])
        if statement.id not in after.statements:
            raise MeshError(
                "too_many_statements",
                "This admin has signed as many statements as one key may. Run `mesh key replace`.",
            )
        self._keyring.commit(after)
        return after


def name_in_use(name: str, flag: str) -> MeshError:
    return MeshError(
        "name_in_use",
        f"The mesh already has a device named {name}. Choose another name with {flag}. If this is "
        f"that device after a wipe, an admin frees the name with `mesh key revoke {name}`.",
    )
