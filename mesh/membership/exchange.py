"""Keeping open links in step with the roster: news is pushed, and ended keys are cut off."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field

from mesh.crypto import PublicKey
from mesh.errors import PeerError
from mesh.membership import frames
from mesh.membership.admission import Admission
from mesh.membership.frames import KnockHeard, Refusal, Statements
from mesh.membership.greeting import Batch, heed, send_statements, turn_away
from mesh.membership.keyring import Keyring
from mesh.membership.knocks import Knock
from mesh.membership.limits import FAREWELL_S
from mesh.net import Link
from mesh.roster import Roster, Statement


@dataclass
class _Peer:
    key: PublicKey
    holds: set[bytes]
    batch: Batch = field(default_factory=Batch)


class Exchange:
    def __init__(self, keyring: Keyring, admission: Admission) -> None:
        self._keyring = keyring
        self._admission = admission
        self._peers: dict[Link, _Peer] = {}
        self._turned_away = asyncio.Event()
        keyring.changed.connect(lambda before, after: self._enforce(after))
        admission.knocked.connect(self._pass_on)

    def open(self, link: Link, holds: set[bytes]) -> None:
        """Takes on a greeted link. It is closed at once if either end has since been ended."""
        self._peers = self._open_peers()
        self._peers[link] = _Peer(PublicKey.parse(link.key), holds)
        self._enforce_on(link, self._keyring.joined_roster)
        for knock in self._admission.waiting():
            link.send(frames.encode(KnockHeard(knock.raw)))

    def received(self, link: Link, data: bytes) -> None:
        peer = self._peers.get(link)
        if peer is None or link.closed:
            return
        match frame := frames.decode(data):
            case Statements():
                if raws := peer.batch.add(frame):
                    roster = self._keyring.joined_roster.merged(raws)
                    peer.holds |= roster.statements.keys() & map(Statement.id_of, raws)
                    self._keyring.learn(roster)
            case KnockHeard():
                with suppress(PeerError):  # The room may be full here and not at the sender.
                    self._admission.hear(
                        Knock.verify(frame.knock, self._keyring.joined_roster.mesh)
                    )
            case Refusal():
                self._turned_away.set()
                heed(frame, self._keyring)
                link.close("refused")
            case _:
                raise PeerError("bad_frame")

    def push(self, roster: Roster) -> None:
        """Sends each linked member what it lacks of a roster that ends this device's own key."""
        for link in self._open_peers():
            self._push_on(link, roster)

    async def farewell(self, roster: Roster) -> bool:
        """As `push`, then whether a member has shown that it heard, by turning this device away."""
        self._turned_away.clear()
        if self._open_peers():
            self.push(roster)
            with suppress(TimeoutError):
                async with asyncio.timeout(FAREWELL_S):
                    await self._turned_away.wait()
        return self._turned_away.is_set()

    def _enforce(self, roster: Roster) -> None:
        for link in self._open_peers():
            self._enforce_on(link, roster)

    def _enforce_on(self, link: Link, roster: Roster) -> None:
        key = self._peers[link].key
        if key not in roster.members:
            turn_away(link, roster, key)
            return
        self._push_on(link, roster)
        if self._keyring.key not in roster.members:
            link.close("out_of_mesh")

    def _push_on(self, link: Link, roster: Roster) -> None:
        holds = self._peers[link].holds
        if news := [s for s in roster.shared.values() if s.id not in holds]:
            holds.update(statement.id for statement in news)
            send_statements(link, roster.mesh, news)

    def _pass_on(self, knock: Knock) -> None:
        for link in self._open_peers():
            link.send(frames.encode(KnockHeard(knock.raw)))

    def _open_peers(self) -> dict[Link, _Peer]:
        return {link: peer for link, peer in self._peers.items() if not link.closed}
