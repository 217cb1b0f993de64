"""The membership function.

    admins  = appointed by root - revoked by root - left
    members = admins + (admitted by root or admins - revoked by root or admins - left)

A replaced key counts as having left, and a key falls with any revoked key that it replaced. There
is no clock and no order here, so devices that hold the same statements agree.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NewType

from mesh.crypto import PublicKey, digest
from mesh.errors import PeerError
from mesh.names import MAX_NAME_LENGTH, fold
from mesh.roster.statements import Kind, Statement

# What one admin can make every device store. A guess: ten statements each for 1,000 devices.
MAX_STATEMENTS_PER_ADMIN = 10_000

DeviceId = NewType("DeviceId", str)
"""The text of a device's first key. It stays the same when the key is replaced."""


@dataclass(frozen=True)
class Member:
    id: DeviceId
    key: str  # the text of its current key
    name: str  # `name~abcdefgh` while another member has the same name
    admin: bool


@dataclass(frozen=True)
class Exit:
    """Why a key is no longer a member. An orphan's admin was ended, and it was not kept."""

    reason: Literal["revoked", "left", "replaced", "orphaned"]
    statement: Statement


class Roster:
    """An immutable set of statements, and the membership that follows from it."""

    def __init__(self, mesh: PublicKey, statements: Iterable[Statement] = ()) -> None:
        self.mesh = mesh
        self.statements = {statement.id: statement for statement in statements}
        # Where statements compete, an appointment wins, then the root's word, then the lower id.
        self._ranked = sorted(
            self.statements.values(), key=lambda s: (s.kind, s.issuer != mesh, s.id)
        )
        by_root = [s for s in self._ranked if s.issuer == mesh]
        self._appointments = _by_subject(s for s in by_root if s.kind is Kind.APPOINT)
        self._ended_by_root = _exits(by_root)
        self._left = {s.subject: Exit("left", s) for s in self._ranked if s.kind is Kind.LEAVE}

        admins = _surviving(self._appointments.values(), self._left | self._ended_by_root)
        counted = [s for s in self._ranked if s.issuer == mesh or s.issuer in admins]
        self._exits = self._left | _exits(counted)
        self._admissions = _surviving((s for s in counted if s.admits), self._exits) | admins

        self.members: dict[PublicKey, Member] = _members(self._admissions)
        self._keys = {member.id: key for key, member in self.members.items()}
        self.name = next((s.name for s in by_root if s.kind is Kind.FOUND), "")

    # Growing

    def merged(self, raws: Iterable[bytes]) -> "Roster":
        """This roster plus those of `raws` that are sound and can matter; itself if none are."""
        offered: dict[bytes, Statement] = {}
        for raw in raws:
            if Statement.id_of(raw) not in self.statements:
                with suppress(PeerError):
                    statement = Statement.verify(raw, self.mesh)
                    offered[statement.id] = statement
        if not offered:
            return self
        signed = Counter(statement.issuer for statement in self._ranked)
        accepted = []
        for statement in Roster(self.mesh, [*self._ranked, *offered.values()]).shared.values():
            if statement.id in offered:
                signed[statement.issuer] += 1
                if signed[statement.issuer] <= self._quota(statement):
                    accepted.append(statement)
        return Roster(self.mesh, [*self._ranked, *accepted]) if accepted else self

    def _quota(self, statement: Statement) -> float:
        return float("inf") if statement.issuer == self.mesh else MAX_STATEMENTS_PER_ADMIN

    @cached_property
    def shared(self) -> dict[bytes, Statement]:
        """The statements that devices accept and pass on, each after those that vouch for it.

        What a stranger or an admin ended by the root has signed can never count, so it stays out.
        A key leaves once: its further leaves stay out too.
        """
        by_root = [s for s in self._ranked if s.issuer == self.mesh]
        admins = self._appointments.keys() - self._ended_by_root.keys()
        by_admins = [s for s in self._ranked if s.issuer in admins and s.kind is not Kind.LEAVE]
        known = {key for s in by_root + by_admins for key in (s.subject, *s.former_keys)}
        leaves = _by_subject(s for s in self._ranked if s.kind is Kind.LEAVE and s.subject in known)
        return {s.id: s for s in (*by_root, *by_admins, *leaves.values())}

    @cached_property
    def digest(self) -> bytes:
        """Equal on two devices when neither has a statement for the other."""
        return digest(b"".join(sorted(self.shared)))

    # Looking up

    def key_of(self, device: DeviceId) -> PublicKey | None:
        """A member's current key."""
        return self._keys.get(device)

    def member(self, device: DeviceId) -> Member | None:
        key = self._keys.get(device)
        return None if key is None else self.members[key]

    def named(self, name: str) -> list[Member]:
        """The members that `name` can mean: several if two admins raced to give it out."""
        return self._by_name.get(fold(name), [])

    @cached_property
    def _by_name(self) -> dict[str, list[Member]]:
        index = defaultdict(list)
        for key, member in self.members.items():
            for form in {fold(member.name), fold(self._admissions[key].name)}:
                index[form].append(member)
        return dict(index)

    def admission(self, key: PublicKey) -> Statement | None:
        """The statement that makes `key` a member, or else one that once did."""
        return self._admissions.get(key) or self._ever_admitted.get(key)

    @cached_property
    def _ever_admitted(self) -> dict[PublicKey, Statement]:
        return _by_subject(s for s in self._ranked if s.admits)

    def former_members(self) -> list[PublicKey]:
        return [key for key in self._ever_admitted if key not in self.members]

    def was_appointed(self, key: PublicKey) -> bool:
        return key in self._appointments

    def is_ended_by_root(self, key: PublicKey) -> bool:
        return key in self._ended_by_root

    def counts(self, statement: Statement) -> bool:
        """Whether its issuer has the say that it takes."""
        issuer = self.members.get(statement.issuer)
        authority = statement.issuer == self.mesh or (issuer is not None and issuer.admin)
        return authority or statement.kind is Kind.LEAVE

    def is_barred(self, key: PublicKey) -> bool:
        """Whether another admission would not help `key`. It would help an orphan."""
        ended = self.exit(key)
        return ended is not None and ended.reason != "orphaned"

    def is_final(self, key: PublicKey) -> bool:
        """Whether `key` is out in a way that not even the root can undo."""
        ended = self.exit(key)
        if ended is None or ended.reason == "orphaned":
            return False
        return key in self._ended_by_root or key in self._left

    def exit(self, key: PublicKey) -> Exit | None:
        """Why `key` is out. None for a member, and for a key that this mesh never knew."""
        if key in self.members:
            return None
        admission = self.admission(key)
        if key in self._exits or admission is None:
            return self._exits.get(key)
        for former in admission.former_keys:
            if (ended := self._exits.get(former)) and ended.reason == "revoked":
                return ended
        ended = self._exits.get(admission.issuer)
        return ended and Exit("orphaned", ended.statement)

    # What to show a device that may not see the whole roster

    def credentials(self, key: PublicKey) -> list[Statement]:
        """What shows `key` to be a member, even to a device that still heeds an ended admin."""
        admission = self.admission(key)
        endings = [
            ended.statement
            for admin in self._appointments
            if admin not in self.members and (ended := self._exits.get(admin))
        ]
        return [*self._with_appointment(admission), *endings] if admission else []

    def proof_of_exit(self, key: PublicKey) -> list[Statement]:
        """What shows `key` why it is out, and nothing else."""
        ended = self.exit(key)
        return self._with_appointment(ended.statement) if ended else []

    def _with_appointment(self, statement: Statement) -> list[Statement]:
        appointment = self._appointments.get(statement.issuer)
        return [appointment, statement] if appointment else [statement]


def _by_subject(ranked: Iterable[Statement]) -> dict[PublicKey, Statement]:
    first: dict[PublicKey, Statement] = {}
    for statement in ranked:
        first.setdefault(statement.subject, statement)
    return first


def _exits(counted: list[Statement]) -> dict[PublicKey, Exit]:
    replaced = {key: Exit("replaced", s) for s in reversed(counted) for key in s.former_keys}
    revoked = {s.subject: Exit("revoked", s) for s in reversed(counted) if s.kind is Kind.REVOKE}
    return replaced | revoked


def _surviving(
    admissions: Iterable[Statement], exits: dict[PublicKey, Exit]
) -> dict[PublicKey, Statement]:
    revoked = {key for key, ended in exits.items() if ended.reason == "revoked"}
    # A thief must not outrun a revocation by replacing the stolen key.
    return _by_subject(
        s for s in admissions if s.subject not in exits and revoked.isdisjoint(s.former_keys)
    )


def _members(admissions: dict[PublicKey, Statement]) -> dict[PublicKey, Member]:
    holders = Counter(fold(admission.name) for admission in admissions.values())
    taken = set(admissions)
    members = {}
    for key, admission in admissions.items():
        # If one key was replaced twice, only the first in rank inherits its id.
        first = admission.line[0].key if admission.line else key
        first = key if first in taken else first
        taken.add(first)
        text = key.text
        name = admission.name if holders[fold(admission.name)] == 1 else _distinct(admission, text)
        members[key] = Member(DeviceId(first.text), text, name, admission.kind is Kind.APPOINT)
    return members


def _distinct(admission: Statement, key_text: str) -> str:
    return f"{admission.name[: MAX_NAME_LENGTH - 9]}~{key_text[:8]}"
