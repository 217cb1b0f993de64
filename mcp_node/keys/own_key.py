"""This device's own keys: showing, rotating and replacing them, and leaving the mesh."""

from mcp_node.agents.caller import Caller
from mcp_node.keys.consent import MayEndAdmin, outcome_of
from mcp_node.keys.joining import Timeout
from mcp_node.operations import Args, Done, Result, operation
from mesh.device import Device
from mesh.membership import (
    Roster,
    Settlement,
    check_not_last_admin,
)


class ShownKey(Result):
    device: str
    key: str
    fingerprint: str
    mesh: str | None
    mesh_fingerprint: str | None
    retired: bool
    """Whether the node is about to restart with another key."""


class Replacement(MayEndAdmin):
    timeout_s: Timeout = 0


class Replaced(Result):
    old_key: str
    key: str
    fingerprint: str


class Left(Result):
    mesh: str | None
    old_key: str
    heard: bool
    """Whether any member knows. It tells the others."""


class OwnKey:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._keyring = device.membership.keyring
        self._succession = device.membership.succession

    @operation(read_only=True)
    def show_key(self, caller: Caller, args: Args) -> ShownKey:
        """This device's public key, and its mesh's."""
        key, roster = self._keyring.key, self._keyring.roster
        return ShownKey(
            device=self._device.name,
            key=key.text,
            fingerprint=key.fingerprint,
            mesh=roster.mesh.text if roster else None,
            mesh_fingerprint=roster.mesh.fingerprint if roster else None,
            retired=self._keyring.retired,
        )

    @operation()
    async def rotate_key(self, caller: Caller, args: Args) -> Done:
        """Start using a new sealing key. Mail on its way still arrives."""
        self._device.rotate_sealing_key()
        return Done()

    @operation()
    async def replace_key(self, caller: Caller, args: Replacement) -> Replaced:
        """Take a new identity key, under the same name and with the same agents and mail."""
        roster = self._keyring.member_roster
        consequence = (
            "This gives the device a new key and ends the old one for good. Its name, agents and "
            "mail carry over. Grants that others gave it do not, and older backups become useless."
        )
        if roster.members[self._keyring.key].admin:
            settlement = self._own_settlement(roster, args)
            args.confirm(consequence, outcome_of(settlement))
            new = self._succession.replace_admin(settlement, args.phrase)
        else:
            args.confirm(consequence)
            new = await self._succession.replace_member(args.timeout_s)
        return Replaced(old_key=self._device.key, key=new.text, fingerprint=new.fingerprint)

    @operation()
    async def leave_mesh(self, caller: Caller, args: MayEndAdmin) -> Left:
        """Leave the mesh for good, and take a new key."""
        roster, me = self._keyring.roster, self._keyring.me
        consequence = (
            f"This device leaves {roster.name} for good, and"
            if roster
            else "This device is in no mesh, so only"
        ) + " its key is destroyed for a new one. Its agents and their mail stay here."
        company = bool(roster and me and len(roster.members) > 1)
        if roster and me and me.admin and company:
            check_not_last_admin(roster, self._keyring.key)
            settlement = self._own_settlement(roster, args)
            args.confirm(consequence, outcome_of(settlement))
            heard = await self._succession.leave(settlement, args.phrase)
        else:
            args.confirm(consequence)
            heard = await self._succession.leave()
        if me and company and not heard:
            caller.notes.append(
                f"No member could be told. Ask an admin to run `mesh key revoke {me.name}`."
            )
        return Left(mesh=roster.name if roster else None, old_key=self._device.key, heard=heard)

    def _own_settlement(self, roster: Roster, args: MayEndAdmin) -> Settlement:
        # An admin that ends its own key stands by what it signed, unless it says otherwise.
        key = self._keyring.key
        return Settlement.choose(roster, key, key, args.keep or "all", args.undo or "none")
