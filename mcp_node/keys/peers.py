"""The other members: who they are, how they are reached, and the record of how they got in."""

from mcp_node.agents.caller import Caller
from mcp_node.keys.presence import others, until_any_is_online
from mcp_node.operations import Args, Result, operation
from mcp_node.validation import Time
from mesh.device import Device, Member
from mesh.errors import MeshError
from mesh.membership import (
    Address,
    PublicKey,
    name_of,
    resolve,
)

_NO_LINK = "its node is there, but no link came of it: see `mesh status` on both devices"


class Peer(Result):
    name: str
    key: str
    fingerprint: str
    admin: bool
    online: bool
    via: str | None
    """The member that relays, where there is no direct link."""
    addresses: list[str]


class PeerList(Result):
    peers: list[Peer]


class WhichPeer(Args):
    device: str


class PeerAddress(WhichPeer):
    address: str


class Tried(Result):
    address: str
    source: str
    error: str | None


class Pong(Peer):
    round_trip_ms: float
    attempts: list[Tried]


class LogEntry(Result):
    signed_at: Time
    """By the signer's clock, which nothing checks."""
    kind: str
    name: str
    key: str
    fingerprint: str
    by: str
    replaces: str | None
    counts: bool
    """False once the admin that signed it has been ended."""


class KeyLog(Result):
    statements: list[LogEntry]


class Peers:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._keyring = device.membership.keyring

    @operation(read_only=True)
    def list_peers(self, caller: Caller, args: Args) -> PeerList:
        """The other members."""
        return PeerList(peers=[self._peer(member) for member in others(self._device)])

    @operation(read_only=True)
    async def ping_peer(self, caller: Caller, args: WhichPeer) -> Pong:
        """Try each address known for a member, and time a call to it."""
        member = self._other(args.device)
        attempts = [
            Tried(address=str(attempt.address), source=attempt.source, error=attempt.error)
            for attempt in await self._device.network.probe(member.key)
        ]
        if any(attempt.error is None for attempt in attempts):
            await until_any_is_online(self._device, [member.id])
        try:
            seconds = await self._device.ping(member.id)
        except MeshError as error:
            tried = [f"\n  {a.address} ({a.source}): {a.error or _NO_LINK}" for a in attempts]
            raise MeshError(
                error.code,
                f"{member.name} does not answer. Check that its node is running, or give its "
                f"address with `mesh peer address {member.name} HOST:PORT`. "
                + (f"Tried:{''.join(tried)}" if tried else "No address is known for it."),
                attempts=[attempt.model_dump() for attempt in attempts],
            ) from None
        milliseconds = round(seconds * 1000, 2)
        return Pong(**dict(self._peer(member)), round_trip_ms=milliseconds, attempts=attempts)

    @operation()
    async def set_peer_address(self, caller: Caller, args: PeerAddress) -> Peer:
        """Remember an address at which a member may be."""
        member = self._other(args.device)
        self._device.network.learn(member.key, [Address.parse(args.address)], "user")
        return self._peer(member)

    @operation(read_only=True)
    def read_key_log(self, caller: Caller, args: Args) -> KeyLog:
        """Every statement about membership that this device holds, oldest first."""
        roster = self._keyring.joined_roster
        return KeyLog(
            statements=[
                LogEntry(
                    signed_at=statement.signed_at,
                    kind=statement.kind.name.lower(),
                    name=statement.name or name_of(roster, statement.subject),
                    key=statement.subject.text,
                    fingerprint=statement.subject.fingerprint,
                    by=name_of(roster, statement.issuer),
                    replaces=statement.line[-1].key.text if statement.line else None,
                    counts=roster.counts(statement),
                )
                for statement in sorted(roster.statements.values(), key=lambda s: s.signed_at)
            ]
        )

    def _other(self, typed: str) -> Member:
        roster = self._keyring.joined_roster
        key = resolve(roster, typed, roster.members)
        if key == self._keyring.key:
            raise MeshError("invalid_request", f"{typed} is this device. Name another member.")
        return roster.members[key]

    def _peer(self, member: Member) -> Peer:
        next_hop = self._device.route(member.id)
        return Peer(
            name=member.name,
            key=member.key,
            fingerprint=PublicKey.parse(member.key).fingerprint,
            admin=member.admin,
            online=next_hop is not None,
            via=next_hop.name if next_hop and next_hop.id != member.id else None,
            addresses=[str(address) for address in self._device.network.known(member.key)],
        )
