"""Letting devices in: invites, knocks, added keys, and further admins."""

import shlex
import time

from pydantic import Field

from mcp_node.agents.caller import Caller
from mcp_node.operations import Args, Result, operation
from mcp_node.validation import DeviceName, Time
from mesh.device import Device, Member
from mesh.membership import (
    Address,
    Invite,
    InviteState,
    PublicKey,
    resolve,
)


class NewInvite(Args):
    uses: int = Field(default=1, ge=1, le=10_000)
    expires_s: float = Field(default=3600, gt=0, le=366 * 86_400)


class InviteEntry(Result):
    id: str
    state: InviteState
    uses: int
    used_by: list[str]
    expires_at: Time


class IssuedInvite(InviteEntry):
    code: str
    addresses: list[str]


class InviteList(Result):
    invites: list[InviteEntry]


class WhichInvite(Args):
    invite: str


class Pending(Result):
    name: str
    key: str
    fingerprint: str
    replaces: str | None
    """The key that it would take over from, with that device's agents and mail."""


class PendingList(Result):
    pending: list[Pending]


class Approval(Args):
    key: str
    name: DeviceName | None = None


class Admitted(Result):
    name: str
    key: str
    fingerprint: str
    admin: bool


class Approved(Admitted, PendingList):
    pass


class NewPeer(Args):
    key: str
    name: DeviceName
    address: str | None = None


class Added(Admitted):
    mesh: str
    join_command: str


class Appointment(Args):
    device: str
    phrase: str | None = None


class Admitting:
    def __init__(self, device: Device) -> None:
        self._network = device.network
        self._keyring = device.membership.keyring
        self._admission = device.membership.admission

    def status_fields(self) -> dict[str, object]:
        me = self._keyring.me
        return {"pending": self._pending() if me and me.admin else []}

    # These are `async` only to stay out of a database transaction: a full or damaged database must
    # not stand in the way of a change of members.

    @operation()
    async def create_invite(self, caller: Caller, args: NewInvite) -> IssuedInvite:
        """Make a code with which a device can join, while this one is on."""
        code, invite = self._admission.invite(args.uses, args.expires_s)
        addresses = [str(address) for address in self._network.addresses()]
        return IssuedInvite(**dict(_entry(invite)), code=code.text, addresses=addresses)

    @operation(read_only=True)
    def list_invites(self, caller: Caller, args: Args) -> InviteList:
        """The invites that this device has issued. Their codes are not kept."""
        return InviteList(invites=[_entry(invite) for invite in self._admission.invites.all])

    @operation()
    async def cancel_invite(self, caller: Caller, args: WhichInvite) -> InviteEntry:
        """Make an invite, given by its id or code, useless."""
        return _entry(self._admission.invites.cancel(args.invite))

    @operation(read_only=True)
    def list_knocks(self, caller: Caller, args: Args) -> PendingList:
        """The devices that wait for approval."""
        self._admission.as_admin()
        return PendingList(pending=self._pending())

    @operation()
    async def approve_knock(self, caller: Caller, args: Approval) -> Approved:
        """Admit a waiting device, given by its whole key or fingerprint."""
        member = self._admission.approve(args.key, args.name)
        return Approved(**dict(_admitted(member)), pending=self._pending())

    @operation()
    async def add_peer(self, caller: Caller, args: NewPeer) -> Added:
        """Admit a device by its key. It still has to run `mesh join`."""
        address = Address.parse(args.address) if args.address else None
        member = self._admission.add(PublicKey.parse(args.key), args.name)
        if address:
            self._network.learn(member.key, [address], "user")
        mesh = self._keyring.joined_roster.mesh.text
        here = "".join(
            f" --address {shlex.quote(str(own))}" for own in self._network.addresses()[:4]
        )
        return Added(
            **dict(_admitted(member)), mesh=mesh, join_command=f"mesh join --mesh {mesh}{here}"
        )

    @operation()
    async def appoint_admin(self, caller: Caller, args: Appointment) -> Admitted:
        """Make a member an admin, with the recovery phrase."""
        roster = self._keyring.member_roster
        key = resolve(roster, args.device, roster.members)
        return _admitted(self._admission.appoint(key, args.phrase))

    def _pending(self) -> list[Pending]:
        return [
            Pending(
                name=knock.name,
                key=knock.key.text,
                fingerprint=knock.key.fingerprint,
                replaces=knock.replaces.text if knock.replaces else None,
            )
            for knock in self._admission.waiting()
        ]


def _entry(invite: Invite) -> InviteEntry:
    return InviteEntry(
        id=invite.id,
        state=invite.state(time.time()),
        uses=invite.uses,
        used_by=list(invite.used_by),
        expires_at=invite.expires_at,
    )


def _admitted(member: Member) -> Admitted:
    fingerprint = PublicKey.parse(member.key).fingerprint
    return Admitted(name=member.name, key=member.key, fingerprint=fingerprint, admin=member.admin)
