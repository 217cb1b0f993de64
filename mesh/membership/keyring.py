"""This device's signing key and its mesh's roster, each in a file of its own.

The identity file names the mesh, and is written last. So a crash between the two files leaves the
device as it was before.
"""

import asyncio
import logging
import time
from pathlib import Path
from typing import Annotated

from pydantic import Field

from mesh.crypto import KEY_BYTES, PublicKey, SigningKey
from mesh.errors import MeshError, PeerError
from mesh.membership import files
from mesh.membership.limits import NEXT_KEYS_KEPT
from mesh.membership.lookup import explain_exit, name_of
from mesh.roster import DeviceId, Kind, Member, Roster, Statement
from mesh.signals import Signal

logger = logging.getLogger(__name__)

KeyBytes = Annotated[bytes, Field(min_length=KEY_BYTES, max_length=KEY_BYTES)]


class Identity(files.Stored):
    seed: KeyBytes
    mesh: KeyBytes | None = None
    next_seeds: tuple[KeyBytes, ...] = ()  # replacements that an admin may yet approve
    has_joined: bool = False
    first_key: KeyBytes | None = None  # once replaced; it is the id even if the roster is lost


class StoredRoster(files.Stored):
    mesh: KeyBytes
    statements: list[bytes]

    @classmethod
    def of(cls, roster: Roster) -> "StoredRoster":
        return cls(mesh=roster.mesh, statements=[s.raw for s in roster.statements.values()])

    def verified(self) -> Roster:
        mesh = PublicKey(self.mesh)
        return Roster(mesh, [Statement.verify(raw, mesh) for raw in self.statements])


class Keyring:
    def __init__(self, home: Path) -> None:
        self._identity_path = home / "identity.json"
        self._roster_path = home / "roster.json"
        self.changed: Signal[[Roster | None, Roster]] = Signal()
        self.identity_changed: Signal[[]] = Signal()
        self.unsaved: MeshError | None = None
        """Why the roster on disk is behind the one in force, if it is."""
        self._retired = asyncio.Event()

        self.identity = self._load_identity()
        self.roster = self._load_roster()
        if self.roster and self._take_next_key(self.roster):
            self.roster = self._load_roster()
        self.signing_key = SigningKey(self.identity.seed)
        self.key = self.signing_key.public

    @property
    def retired(self) -> bool:
        """Whether the files hold another identity than this object: the node must restart."""
        return self._retired.is_set()

    async def wait_retired(self) -> None:
        await self._retired.wait()

    @property
    def joined_roster(self) -> Roster:
        """The roster, even if this device is out."""
        if self.roster is None:
            raise MeshError(
                "not_in_mesh",
                "This device is in no mesh. Found one with `mesh init NAME`, or use `mesh join`.",
            )
        return self.roster

    @property
    def member_roster(self) -> Roster:
        """The roster if this device is a member. Otherwise an error that says why it is not."""
        roster = self.joined_roster
        if ended := roster.exit(self.key):
            raise MeshError("revoked", explain_exit(roster, self.key, ended))
        return roster

    @property
    def me(self) -> Member | None:
        """None in no mesh, and while this device is out of its mesh."""
        return self.roster.members.get(self.key) if self.roster else None

    @property
    def id(self) -> DeviceId:
        if me := self.me:
            return me.id
        return DeviceId(PublicKey(self.identity.first_key or self.key).text)

    @property
    def name(self) -> str | None:
        """The name that the mesh bound to this key, even if the device is out."""
        return name_of(self.roster, self.key) if self.roster else None

    def new_next_key(self) -> SigningKey:
        """A key that replaces this one once it is admitted. It is on disk before anyone asks."""
        key = SigningKey.generate()
        seeds = (*self.identity.next_seeds, key.seed)[-NEXT_KEYS_KEPT:]
        self._save_identity(self.identity.model_copy(update={"next_seeds": seeds}))
        return key

    def commit(self, roster: Roster) -> None:
        """Puts `roster` in force once it is on disk, or raises and changes nothing."""
        if roster is self.roster or self.retired:
            return
        files.save(self._roster_path, StoredRoster.of(roster))
        self.unsaved = None
        if self.identity.mesh != roster.mesh:
            joined = {"mesh": roster.mesh, "has_joined": True}
            self._save_identity(self.identity.model_copy(update=joined))
        if self._take_next_key(roster):
            self._retire()
        else:
            self._enforce(roster)

    def learn(self, roster: Roster) -> None:
        """As `commit`, for news from peers: a full disk must not keep a revoked device in."""
        try:
            self.commit(roster)
        except MeshError as error:
            self.unsaved = error
            self._enforce(roster)

    def retry_saving(self) -> None:
        if self.unsaved and self.roster and not self.retired:
            try:
                files.save(self._roster_path, StoredRoster.of(self.roster))
            except MeshError as error:
                self.unsaved = error
            else:
                self.unsaved = None

    def become(self, identity: Identity, roster: Roster | None) -> None:
        """Destroys the present key in favour of another identity."""
        if roster:
            files.save(self._roster_path, StoredRoster.of(roster))
        self._save_identity(identity)
        if not roster:
            self._roster_path.unlink(missing_ok=True)
        self._retire()

    def _enforce(self, roster: Roster) -> None:
        before, self.roster = self.roster, roster
        self.changed.emit(before, roster)

    def _retire(self) -> None:
        self._retired.set()
        self.identity_changed.emit()

    def _take_next_key(self, roster: Roster) -> bool:
        """If `roster` admits a next key, makes that the identity on disk."""
        seeds = self.identity.next_seeds
        seed = next((each for each in seeds if SigningKey(each).public in roster.members), None)
        if seed is None:
            return False
        # The old key leaves in its own name, so that it stays out whatever becomes of the admin.
        old = SigningKey(self.identity.seed)
        leave = Statement.sign(old, roster.mesh, Kind.LEAVE, old.public, now=time.time())
        files.save(self._roster_path, StoredRoster.of(roster.merged([leave.raw])))
        first = self.identity.first_key or old.public
        changes = {"seed": seed, "next_seeds": (), "first_key": first}
        self._save_identity(self.identity.model_copy(update=changes))
        return True

    def _save_identity(self, identity: Identity) -> None:
        files.save(self._identity_path, identity)
        self.identity = identity

    def _load_identity(self) -> Identity:
        try:
            identity = files.load(self._identity_path, Identity)
        except ValueError:
            raise MeshError(
                "damaged_identity",
                f"{self._identity_path} holds this device's key and is damaged. Move it away, then "
                "run `mesh restore FILE` if you have a backup, or join again as a new device.",
            ) from None
        if identity is None:
            identity = Identity(seed=SigningKey.generate().seed)
            self._save_identity(identity)
        return identity

    def _load_roster(self) -> Roster | None:
        if self.identity.mesh is None:
            return None
        try:
            stored = files.load(self._roster_path, StoredRoster)
            return stored.verified() if stored and stored.mesh == self.identity.mesh else None
        except (ValueError, PeerError):
            # The sound part is not used either: what is missing could be a revocation.
            aside = self._roster_path.with_suffix(f".damaged-{int(time.time())}")
            logger.error("%s is damaged; it is now %s", self._roster_path, aside)
            self._roster_path.rename(aside)
            return None
