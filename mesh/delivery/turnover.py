"""What becomes of records and queued mail when members, or this device's own key, change.

It compares the roster with the one that the database last saw, so a change is not missed if the
node was killed just then, or was restarted to take up a new key.
"""

from mesh.delivery.carrier import Carrier
from mesh.delivery.keyring import Keyring
from mesh.delivery.outbox import Outbox
from mesh.gossip.local import NO_MESH, Local
from mesh.gossip.replica import Replica
from mesh.roster import Member
from mesh.signals import Signal


class Turnover:
    def __init__(
        self, local: Local, replica: Replica, keyring: Keyring, outbox: Outbox, carrier: Carrier
    ) -> None:
        self._local = local
        self._replica = replica
        self._keyring = keyring
        self._outbox = outbox
        self._carrier = carrier
        self.removed: Signal[[Member]] = Signal()
        """In a transaction: a device is no longer a member, and its records are gone."""

    def follow_roster(self) -> None:
        with self._local.storage.transaction():
            # Leaving takes a new key. Under the old one, the roster is only lost, and will be back.
            *_, key = self._local.recall("identity", (None,))
            lost = self._local.roster is NO_MESH and key == self._local.key.public
            self._follow_own_key(lost)
            if not lost:
                self._follow_members()

    def _follow_own_key(self, roster_is_lost: bool) -> None:
        local = self._local
        present = (local.roster.mesh, local.id, local.key.public)
        mesh, device, key = local.recall("identity", (NO_MESH.mesh, *present[1:]))
        moved = mesh not in (NO_MESH.mesh, local.roster.mesh) and not roster_is_lost
        if device != local.id or moved:
            # What was said in one mesh, or as another device, must not leak into the next.
            self._replica.drop_author(device)
        elif (mesh, device, key) != present:
            self._replica.sign_again()
        if key != local.key.public:
            self._keyring.rotate()
        local.note("identity", present)

    def _follow_members(self) -> None:
        local = self._local
        mesh, former = local.recall("members", (local.roster.mesh, ()))
        for member in (Member(*fields) for fields in former):
            current = local.roster.member(member.id) if mesh == local.roster.mesh else None
            if member.id == local.id:
                continue
            if current is None:
                self._replica.drop_author(member.id)
                self._outbox.fail_all(member.id, f"The device {member.name} is no longer a member.")
                self._carrier.drop_mail_for(member.id)
                local.shielded(self.removed.emit, member)
            elif current.key != member.key:
                self._replica.retire_key(member.id)
        members = [(m.id, m.key, m.name, m.admin) for m in local.peers()]
        local.note("members", (local.roster.mesh, members))
