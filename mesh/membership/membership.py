"""Membership as the rest of the node sees it. It wires the parts, and joins a mesh."""

import asyncio
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from mesh.crypto import PublicKey, SigningKey
from mesh.crypto.phrases import phrase_of, root_of
from mesh.errors import MeshError, PeerError
from mesh.membership.admission import Admission
from mesh.membership.backup import Backup
from mesh.membership.exchange import Exchange
from mesh.membership.greeting import Greeting
from mesh.membership.invites import InviteCode
from mesh.membership.joining import Joiner, Welcome
from mesh.membership.keyring import Keyring, StoredRoster
from mesh.membership.limits import FAREWELL_S, GREETING_TIMEOUT_S
from mesh.membership.lookup import explain_exit
from mesh.membership.root import by_root, founded
from mesh.membership.succession import Succession
from mesh.names import checked_name
from mesh.net import Address, Link, LinkClosed, Network
from mesh.roster import DeviceId, Kind, Member, Roster


class Membership:
    network: Network
    """Set by `start`."""

    def __init__(self, home: Path) -> None:
        self.keyring = Keyring(home)
        self.signing_key = self.keyring.signing_key
        self.key = self.keyring.key

        self.changed = self.keyring.changed
        """Emitted with the roster before and after. Before is None when the device joins."""
        self.identity_changed = self.keyring.identity_changed
        """Emitted when another key is on disk. The node must restart to use it."""

        self.admission = Admission(home, self.keyring)
        self._exchange = Exchange(self.keyring, self.admission)
        self.succession = Succession(self.keyring, self.admission, self._exchange)
        self._wanted: frozenset[str] | None = None
        self._started = False
        self._entering = asyncio.Lock()
        self.changed.connect(lambda before, after: self._steer_dialling())

    @property
    def id(self) -> DeviceId:
        return self.keyring.id

    @property
    def roster(self) -> Roster | None:
        return self.keyring.roster

    @property
    def me(self) -> Member | None:
        """None in no mesh, and while this device is out of its mesh."""
        return self.keyring.me

    def problems(self) -> list[tuple[str, str]]:
        found = []
        roster, mesh = self.roster, self.keyring.identity.mesh
        if roster and (ended := roster.exit(self.key)):
            found.append(("revoked", explain_exit(roster, self.key, ended)))
        if mesh and not roster:
            cure = f"`mesh join --mesh {PublicKey(mesh)}` fetches it from any other member."
            found.append(("roster_lost", f"The list of members is missing or damaged. {cure}"))
        if unsaved := self.keyring.unsaved:
            found.append((unsaved.code, f"A change of members is not saved. {unsaved.message}"))
        return found

    # Links

    async def start(self, network: Network) -> None:
        """Starts `network` now or, in no mesh, once this device is in one."""
        self.network, self._started = network, True
        if self.roster:
            self._steer_dialling()
            await network.start(self.roster.mesh.text)

    async def close(self) -> None:
        if self._started:
            await self.network.stop()
        self.keyring.retry_saving()

    async def settle(self, link: Link) -> bool:
        """Greets a new link. True if both ends are members and the network has adopted it."""
        try:
            async with asyncio.timeout(GREETING_TIMEOUT_S):
                holds = await Greeting(link, self.keyring, self.admission).run()
        except TimeoutError:
            return False
        if holds is None or self.keyring.retired or not await self.network.adopt(link):
            return False
        self._exchange.open(link, holds)
        return not link.closed

    async def tell_it_is_out(self, key: PublicKey) -> None:
        """Dials a former member once, to turn it away.

        One that still heeds a stolen admin takes the rest for revoked, so it would never ask.
        """
        with suppress(MeshError, PeerError, LinkClosed, TimeoutError):
            async with asyncio.timeout(FAREWELL_S), self.network.dial(key.text) as link:
                await Greeting(link, self.keyring, self.admission).run()

    def received(self, link: Link, frame: bytes) -> None:
        """Takes a frame of a settled link that starts with a zero byte. It may close the link."""
        self._exchange.received(link, frame)

    def want(self, keys: Iterable[str]) -> None:
        """The members to keep linked. Until this is called, that is all of them."""
        self._wanted = frozenset(keys)
        self._steer_dialling()

    def _steer_dialling(self) -> None:
        if (roster := self.roster) and self._started:
            members = {member.key for member in roster.members.values()}
            if self.me is None:
                # Anyone whom a thief locked out with this device may come to hold the root's word.
                former = [key for key in roster.former_members() if not roster.is_final(key)]
                self.network.want(members | {key.text for key in former})
            else:
                self.network.want(members if self._wanted is None else members & self._wanted)

    # Getting into a mesh

    @property
    def joiner(self) -> Joiner:
        return Joiner(self.signing_key, self.network)

    async def found(self, mesh_name: str, name: str) -> str:
        """Founds a mesh with this device as its admin, and returns the recovery phrase."""
        root = SigningKey.generate()
        mesh_name, name = checked_name(mesh_name, "mesh"), checked_name(name, "device")
        await self._enter(founded(root, mesh_name, self.key, name))
        return phrase_of(root)

    async def join(self, code: InviteCode, name: str, addresses: Sequence[Address] = ()) -> None:
        if self.roster and self.me and self.roster.was_appointed(code.issuer):
            return
        self.check_in_no_mesh()
        await self._accept(
            await self.joiner.by_invite(code, checked_name(name, "device"), addresses)
        )

    async def knock(
        self, id_or_fingerprint: str, name: str, addresses: Sequence[Address], timeout_s: float
    ) -> None:
        """Joins once an admin has approved or added this key, or raises `awaiting_approval`."""
        if self.roster and self.me and self.roster.mesh.matches(id_or_fingerprint):
            return
        self.check_in_no_mesh()
        name = checked_name(name, "device")
        mesh, contacts = await self.joiner.find(id_or_fingerprint, addresses)
        await self._accept(await self.joiner.by_knock(mesh, contacts, name, timeout_s))

    async def recover(self, phrase: str, name: str, addresses: Sequence[Address] = ()) -> None:
        """Makes this device an admin, whether it is a member, locked out, or new."""
        if self.keyring.identity.mesh and not self.roster:
            # Its name and earlier keys are in the roster that it lost, so that is fetched first.
            with suppress(MeshError):
                await self.knock(root_of(phrase).public.text, name, addresses, 0)
        if self.roster:
            self.admission.appoint(self.key, phrase)
            for address in addresses:
                # The dial finds out whose address it is. The appointment stands either way.
                with suppress(MeshError):
                    async with self.network.dial(None, [address]) as link:
                        self._link_to(link.key, address)
            return
        root = root_of(phrase)
        appointment = by_root(root, Kind.APPOINT, self.key, checked_name(name, "device"))
        mesh, contacts = await self.joiner.find(root.public.text, addresses)
        await self._accept(await self.joiner.by_appointment(mesh, contacts, appointment))

    def back_up(self, kept_local: list[str]) -> Backup:
        keys = [member.key for member in self.roster.members.values()] if self.roster else []
        return Backup(
            identity=self.keyring.identity.model_copy(update={"next_seeds": ()}),
            roster=StoredRoster.of(self.roster) if self.roster else None,
            addresses={key: [str(each) for each in self.network.known(key)] for key in keys},
            kept_local=kept_local,
        )

    def restore(self, backup: Backup) -> None:
        self.succession.restore(backup)
        for key, addresses in backup.addresses.items():
            self.network.learn(key, map(Address.parse, addresses), "user")

    def check_in_no_mesh(self) -> None:
        if self.roster:
            raise MeshError(
                "already_in_mesh",
                f"This device is already in the mesh {self.keyring.member_roster.name}, and can be "
                "in only one. Run `mesh leave` first, or use another MESH_HOME.",
            )

    async def _accept(self, welcome: Welcome) -> None:
        await self._enter(welcome.roster)
        self._link_to(welcome.contact, welcome.address)

    def _link_to(self, key: str, address: Address) -> None:
        self.network.learn(key, [address], "user")
        self.network.reach(key)

    async def _enter(self, roster: Roster) -> None:
        async with self._entering:
            self.check_in_no_mesh()
            if self.keyring.identity.mesh not in (None, roster.mesh):
                raise MeshError(
                    "already_in_mesh",
                    "This device's key is in another mesh, whose list of members is lost here. "
                    "`mesh status` says how to get it back. Or run `mesh leave` first.",
                )
            # The network starts first, so that a failure leaves no mesh whose phrase nobody saw.
            try:
                await self.network.start(roster.mesh.text)
                self.keyring.commit(roster)
            finally:
                if self.roster is None:
                    await self.network.stop()
