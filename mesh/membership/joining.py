"""How a device in no mesh gets into one: by invite, by knock, or by the root's word."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from mesh.crypto import PublicKey, SigningKey
from mesh.errors import MeshError, PeerError
from mesh.membership import frames
from mesh.membership.admission import name_in_use
from mesh.membership.frames import Hello
from mesh.membership.greeting import Refused, receive_statements
from mesh.membership.invites import InviteCode
from mesh.membership.knocks import Knock, awaiting_approval
from mesh.membership.limits import GREETING_TIMEOUT_S, KNOCK_INTERVAL_S, MAX_CONTACTS
from mesh.net import Address, LinkClosed, Network
from mesh.roster import Roster, Statement

_NEW_CODE = "Ask for a new one: an admin makes it with `mesh invite`."

# For each reason of a refusal: the error's code, then its cause and the next step.
_REFUSALS = {
    "invite_spent": ("invite_spent", f"That invite has been used up. {_NEW_CODE}"),
    "invite_expired": ("invite_expired", f"That invite has expired. {_NEW_CODE}"),
    "invite_cancelled": ("invite_cancelled", f"That invite was cancelled. {_NEW_CODE}"),
    "invite_unknown": ("invalid_invite", f"Its issuer no longer knows that invite. {_NEW_CODE}"),
    "not_admin": ("invalid_invite", f"That invite's issuer is no longer an admin. {_NEW_CODE}"),
    "too_many_knocks": (
        "too_many_knocks",
        "Too many devices are waiting for approval there. Ask an admin for an invite code.",
    ),
    "not_member": (
        "key_ended",
        "This device's key was revoked there, or has left. Run `mesh leave` for a new key, "
        "then join again.",
    ),
    "other_version": (
        "other_version",
        "That device's version of teammesh cannot talk to this one. Upgrade the older.",
    ),
    "storage_unavailable": (
        "storage_unavailable",
        "The device that you reached cannot write to its disk. Tell its owner, then try again.",
    ),
}
_OTHER_REFUSAL = (
    "unreachable",
    "The device that answered cannot admit anyone to that mesh. "
    "Give another member's address with --address HOST:PORT.",
)


@dataclass(frozen=True)
class Contact:
    """A device that says it is in some mesh. Only a roster that it hands over proves anything."""

    addresses: tuple[Address, ...]
    key: str | None = None
    """Set where only one device will do."""


@dataclass(frozen=True)
class Welcome:
    roster: Roster
    contact: str
    """The key of the member that handed it over."""
    address: Address


class Joiner:
    def __init__(self, key: SigningKey, network: Network) -> None:
        self._key = key
        self._network = network

    async def by_invite(self, code: InviteCode, name: str, addresses: Sequence[Address]) -> Welcome:
        # The dial checks the issuer's key, so nobody else sees the secret.
        issuer = Contact(tuple(addresses), code.issuer.text)
        return await self._ask(issuer, Hello(invite_secret=code.secret, name=name))

    async def by_knock(
        self, mesh: PublicKey, contacts: Sequence[Contact], name: str, timeout_s: float
    ) -> Welcome:
        hello = Hello(mesh=mesh, knock=Knock.sign(self._key, mesh, name).raw)
        deadline = time.monotonic() + timeout_s
        knocked: MeshError | None = None
        while True:
            try:
                return await self._ask_all(contacts, hello)
            except MeshError as error:
                # Once the knock is in, a contact's restart is no reason to give up.
                if error.code == "awaiting_approval":
                    knocked = error
                elif knocked is None or error.code != "unreachable":
                    raise
            if time.monotonic() + KNOCK_INTERVAL_S > deadline:
                raise knocked
            await asyncio.sleep(KNOCK_INTERVAL_S)

    async def by_appointment(
        self, mesh: PublicKey, contacts: Sequence[Contact], appointment: Statement
    ) -> Welcome:
        return await self._ask_all(contacts, Hello(mesh=mesh, credentials=(appointment.raw,)))

    async def meshes(self, addresses: Sequence[Address]) -> dict[PublicKey, list[Contact]]:
        """The meshes at `addresses` or, if none are given, on the LAN and the tailnet."""
        found: dict[PublicKey, list[Contact]] = defaultdict(list)
        asked = addresses or await self._network.tailnet()
        answers = asyncio.gather(*map(self._mesh_at, asked), return_exceptions=True)
        for sighting in [] if addresses else await self._network.nearby():
            with suppress(MeshError):
                found[PublicKey.parse(sighting.mesh)].append(Contact(sighting.addresses))
        failures = []
        for answer in await answers:
            if isinstance(answer, BaseException):
                failures.append(answer)
            else:
                found[answer[0]].append(answer[1])
        if addresses and not found:
            raise failures[0]
        return dict(found)

    async def find(
        self, id_or_fingerprint: str, addresses: Sequence[Address]
    ) -> tuple[PublicKey, list[Contact]]:
        if not PublicKey.is_key_or_fingerprint(id_or_fingerprint):
            raise MeshError(
                "invalid_key",
                "That is not a mesh's id or fingerprint, or it was cut or mistyped. "
                "Copy it whole from `mesh key show` on a member.",
            )
        meshes = await self.meshes(addresses)
        for mesh, contacts in meshes.items():
            if mesh.matches(id_or_fingerprint):
                return mesh, contacts
        if addresses:
            others = ", ".join(mesh.fingerprint for mesh in meshes)
            raise MeshError(
                "wrong_mesh",
                f"The device at that address is in another mesh (fingerprint {others}). "
                "Check the address and the mesh's id with its owner.",
            )
        raise MeshError(
            "unreachable",
            "No member of that mesh was found nearby. Check that one is running, "
            "or give its address with --address HOST:PORT.",
        )

    async def _mesh_at(self, address: Address) -> tuple[PublicKey, Contact]:
        async with self._network.dial(None, [address]) as link:
            link.send(frames.encode(Hello()))
            with suppress(LinkClosed, PeerError, TimeoutError):
                async with asyncio.timeout(GREETING_TIMEOUT_S):
                    answer = await link.receive()
                match frames.decode(answer):
                    case frames.Refusal(mesh=mesh):
                        return PublicKey(mesh), Contact((address,))
        if link.key == self._key.public.text:
            raise MeshError("unreachable", f"{address} is this device. Give a teammate's address.")
        raise MeshError(*_OTHER_REFUSAL)

    async def _ask_all(self, contacts: Sequence[Contact], hello: Hello) -> Welcome:
        """Asks several, because one may be out of date, or only pretend to be a member."""
        asking = [asyncio.create_task(self._ask(each, hello)) for each in contacts[:MAX_CONTACTS]]
        errors = []
        try:
            for answer in asyncio.as_completed(asking):
                try:
                    return await answer
                except MeshError as error:
                    errors.append(error)
        finally:
            for task in asking:
                task.cancel()
            await asyncio.gather(*asking, return_exceptions=True)
        raise min(errors, key=lambda e: (e.code != "awaiting_approval", e.code == "unreachable"))

    async def _ask(self, contact: Contact, hello: Hello) -> Welcome:
        try:
            async with self._network.dial(contact.key, contact.addresses) as link:
                link.send(frames.encode(hello))
                async with asyncio.timeout(GREETING_TIMEOUT_S):
                    mesh, raws = await receive_statements(link)
        except Refused as refused:
            if refused.refusal.reason == "name_in_use":
                raise name_in_use(hello.name, "--device") from None
            if refused.refusal.reason == "knocked":
                raise awaiting_approval(self._key.public, "Then run this command again.") from None
            raise MeshError(*_REFUSALS.get(refused.refusal.reason, _OTHER_REFUSAL)) from None
        except (LinkClosed, PeerError, TimeoutError):
            raise MeshError(
                "unreachable", "The device answered, then broke off. Try again."
            ) from None
        roster = Roster(PublicKey(hello.mesh or mesh)).merged(raws)
        if self._key.public not in roster.members:
            raise MeshError(*_OTHER_REFUSAL)
        return Welcome(roster, link.key, link.address)
