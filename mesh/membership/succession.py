"""How this device's own key ends or returns: by leaving, by replacement, and from a backup."""

import asyncio
import time
from contextlib import suppress

from mesh.crypto import PublicKey, SigningKey
from mesh.errors import MeshError
from mesh.membership.admission import Admission
from mesh.membership.backup import Backup
from mesh.membership.exchange import Exchange
from mesh.membership.keyring import Identity, Keyring
from mesh.membership.knocks import Knock, awaiting_approval
from mesh.membership.limits import KNOCK_INTERVAL_S
from mesh.membership.root import by_root, root_for
from mesh.membership.settlement import Settlement
from mesh.roster import Handover, Kind, Roster, Statement
from mesh.roster.statements import MAX_LINE, Line


class Succession:
    def __init__(self, keyring: Keyring, admission: Admission, exchange: Exchange) -> None:
        self._keyring = keyring
        self._admission = admission
        self._exchange = exchange
        self._asked = b""

    async def leave(self, settlement: Settlement | None = None, phrase: str | None = None) -> bool:
        """Destroys this key for a new one in no mesh. Returns whether any member heard of it."""
        keyring, heard = self._keyring, False
        if keyring.me:
            roster = keyring.member_roster
            leave = Statement.sign(
                keyring.signing_key, roster.mesh, Kind.LEAVE, keyring.key, now=time.time()
            )
            if settlement:
                roster = settlement.applied(roster, root_for(roster, phrase), leave)
            heard = await self._exchange.farewell(roster.merged([leave.raw]))
        keyring.become(Identity(seed=SigningKey.generate().seed, has_joined=True), None)
        return heard

    async def replace_member(self, timeout_s: float) -> PublicKey:
        """Asks the admins to admit a next key. Their approval takes effect whenever it comes."""
        keyring = self._keyring
        # A key that has lain on disk for long may have leaked along with the one it is to replace.
        asked = [knock for knock in self._admission.waiting() if knock.raw == self._asked]
        if asked:
            knock = asked[0]
        else:
            new, name, line = self._next_in_line()
            knock = Knock.sign(new, keyring.joined_roster.mesh, name, line)
            self._asked = knock.raw
        deadline = time.monotonic() + timeout_s
        while not keyring.retired and knock.can_be_approved(keyring.member_roster):
            self._admission.hear(knock)
            if time.monotonic() >= deadline:
                raise awaiting_approval(knock.key, "The key is then replaced by itself.")
            with suppress(TimeoutError):
                async with asyncio.timeout(KNOCK_INTERVAL_S):
                    await keyring.wait_retired()
        if not keyring.retired:
            raise MeshError("cancelled", "This device's standing changed meanwhile. Try again.")
        return knock.key

    def replace_admin(self, settlement: Settlement, phrase: str | None) -> PublicKey:
        root = root_for(self._keyring.member_roster, phrase)
        new, name, line = self._next_in_line()
        appointment = by_root(root, Kind.APPOINT, new.public, name, line)
        roster = settlement.applied(self._keyring.member_roster, root, appointment)
        self._keyring.commit(roster)
        self._exchange.push(roster)
        return new.public

    def check_restorable(self, backup: Backup) -> None:
        keyring = self._keyring
        if keyring.roster and keyring.me and backup.key != keyring.key:
            raise MeshError(
                "already_in_mesh",
                f"This device is in {keyring.roster.name} with another key, which a restore would "
                "destroy. Run `mesh leave` first, or restore into another MESH_HOME.",
            )

    def restore(self, backup: Backup) -> None:
        self.check_restorable(backup)
        identity, roster = backup.identity, backup.verified_roster()
        keyring, present = self._keyring, self._keyring.roster
        if present and identity.seed == keyring.identity.seed and identity.mesh != present.mesh:
            identity, roster = keyring.identity, present  # The backup is from before it joined.
        if roster and present and roster.mesh == present.mesh:
            # An old backup must not bring back a device that was revoked since.
            roster = Roster(roster.mesh, (roster.statements | present.statements).values())
        self._admission.invites.drop_all()
        keyring.become(identity, roster)

    def _next_in_line(self) -> tuple[SigningKey, str, Line]:
        keyring, roster = self._keyring, self._keyring.member_roster
        admission = roster.admission(keyring.key)
        if admission is None or len(admission.line) >= MAX_LINE:
            raise MeshError(
                "too_many_replacements",
                f"A device can replace its key {MAX_LINE} times. Leave, and join as a new device.",
            )
        new = keyring.new_next_key()
        handover = Handover.sign(keyring.signing_key, roster.mesh, new.public)
        return new, admission.name, (*admission.line, handover)
