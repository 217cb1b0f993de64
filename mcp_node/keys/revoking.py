"""Putting a device out, and finding who has heard of it."""

import asyncio

from mcp_node.agents.caller import Caller
from mcp_node.background import Background
from mcp_node.keys.consent import MayEndAdmin, outcome_of
from mcp_node.keys.presence import others
from mcp_node.operations import Result, operation
from mesh.device import Device, Member
from mesh.errors import MeshError
from mesh.membership import (
    PublicKey,
    Roster,
    Settlement,
    check_not_last_admin,
    matching,
    name_of,
    resolve,
)

_IS_OUT = "keys/is-out"
_ANSWER_S = 3.0


class Revocation(MayEndAdmin):
    device: str


class Revoked(Result):
    name: str
    key: str
    fingerprint: str
    heard: list[str]
    not_heard: list[str]
    """Members that will accept the key until they next reach one that has heard."""
    kept: list[str]
    dropped: list[str]
    left_out: list[str]
    """Devices that the admin had revoked, and that can still be brought back."""


class Revoking:
    def __init__(self, device: Device, background: Background) -> None:
        self._background = background
        self._device = device
        self._keyring = device.membership.keyring
        self._admission = device.membership.admission
        device.on_call(_IS_OUT, self._answer_is_out)

    @operation()
    async def revoke_key(self, caller: Caller, args: Revocation) -> Revoked:
        """Put a device out for good. Repeating it shows who has heard since."""
        roster = self._keyring.member_roster
        key = self._target(roster, args.device)
        name, settlement = name_of(roster, key), Settlement()
        if roster.was_appointed(key):
            settlement = self._revoke_admin(roster, key, args)
            self._tell_those_out_with(key)
        elif not roster.is_barred(key):
            self._admission.as_admin()
            args.confirm(_consequence(name, key))
            self._admission.revoke(key)

        members = others(self._device)
        answers = await asyncio.gather(*(self._has_heard(member, key) for member in members))
        heard = {member.name for member, yes in zip(members, answers, strict=True) if yes}
        return Revoked(
            name=name,
            key=key.text,
            fingerprint=key.fingerprint,
            heard=sorted(heard),
            not_heard=sorted({member.name for member in members} - heard),
            kept=sorted(each.name for each in settlement.kept),
            dropped=sorted(each.name for each in settlement.dropped),
            left_out=sorted(each.name for each in settlement.left_out),
        )

    def _target(self, roster: Roster, typed: str) -> PublicKey:
        # A recovered device often has the name of the lost admin, and must not be taken for it.
        own = self._keyring.key
        groups = [roster.members.keys() - {own}, {own}, set(roster.former_members())]
        among = next((keys for keys in groups if matching(roster, typed, keys)), groups[0])
        key = resolve(roster, typed, among)
        if key == own:
            check_not_last_admin(roster, own)
            raise MeshError("invalid_request", f"{typed} is this device. Use `mesh leave`.")
        return key

    def _revoke_admin(self, roster: Roster, key: PublicKey, args: Revocation) -> Settlement:
        if roster.is_ended_by_root(key) and args.keep is None and args.undo is None:
            return Settlement()
        check_not_last_admin(roster, key)
        settlement = Settlement.choose(roster, key, self._keyring.key, args.keep, args.undo)
        args.confirm(_consequence(name_of(roster, key), key), outcome_of(settlement))
        self._admission.revoke_admin(key, settlement, args.phrase)
        return settlement

    def _tell_those_out_with(self, admin: PublicKey) -> None:
        roster = self._keyring.joined_roster
        for key in roster.former_members():
            if key == admin or not roster.is_barred(key):
                self._background.spawn(self._device.membership.tell_it_is_out(key))

    async def _has_heard(self, member: Member, key: PublicKey) -> bool:
        # The call follows the statement down the same links, so it cannot overtake it.
        try:
            return (
                await self._device.call(member.id, _IS_OUT, bytes(key), timeout_s=_ANSWER_S) == b"1"
            )
        except MeshError:
            return False

    async def _answer_is_out(self, sender: Member, key: bytes) -> bytes:
        return b"1" if self._keyring.joined_roster.is_barred(PublicKey(key)) else b"0"


def _consequence(name: str, key: PublicKey) -> str:
    return (
        f"This revokes {name} ({key.fingerprint}) for good. Its links close, nothing more from it "
        "is accepted, and unread mail to it goes back to its senders. It keeps what it already has."
    )
