"""Settling membership on a new link, before anything else crosses it.

    dialler                                    listener
    Hello(mesh, digest, credentials)    ->
                                        <-     Refusal, or Statements: all, if the digests differ
    Refusal, or Statements: the rest    ->

Each end judges the other by its own roster plus what it was shown, and keeps nothing until the
greeting is whole. Half of it could mislead: the root's revocation of an admin, without the
admissions that the root signed again with it, would put most of the mesh out.

A joining device sends the same `Hello` with an invite or a knock, and hangs up on the answer.
"""

from collections.abc import Iterable

from mesh.crypto import PublicKey
from mesh.errors import PeerError
from mesh.membership import frames
from mesh.membership.admission import Admission
from mesh.membership.frames import GREETING_VERSION, Hello, Refusal, Statements
from mesh.membership.keyring import Keyring
from mesh.membership.limits import MAX_BATCH_BYTES, MAX_HELLO_BYTES
from mesh.net import Link
from mesh.roster import Roster, Statement


class Refused(PeerError):
    """The other end does not take this device for a member."""

    def __init__(self, refusal: Refusal) -> None:
        super().__init__("refused")
        self.refusal = refusal


class Batch:
    """Gathers frames of statements until the last one."""

    def __init__(self) -> None:
        self._raws: list[bytes] = []
        self._size = 0

    def add(self, frame: Statements) -> list[bytes] | None:
        self._raws += frame.statements
        self._size += sum(len(raw) + 64 for raw in frame.statements)  # 64: a Python object's cost
        if self._size > MAX_BATCH_BYTES:
            raise PeerError("too_large")
        if frame.more:
            return None
        whole, self._raws, self._size = self._raws, [], 0
        return whole


def send_statements(link: Link, mesh: PublicKey, statements: Iterable[Statement]) -> None:
    for frame in frames.batch(mesh, statements):
        link.send(frames.encode(frame))


async def receive_statements(link: Link) -> tuple[PublicKey, list[bytes]]:
    """The mesh that a batch is for, and its statements. Raises `Refused` for a refusal."""
    batch = Batch()
    while True:
        match frame := frames.decode(await link.receive()):
            case Statements():
                if (raws := batch.add(frame)) is not None:
                    return PublicKey(frame.mesh), raws
            case Refusal():
                raise Refused(frame)
            case _:
                raise PeerError("bad_frame")


def turn_away(link: Link, roster: Roster, key: PublicKey, reason: str = "not_member") -> None:
    """Ends a link. A former member is shown why it is out, and nothing else."""
    proof = tuple(statement.raw for statement in roster.proof_of_exit(key))
    link.send(frames.encode(Refusal(reason, roster.mesh, proof)))
    link.close(reason)


def heed(refusal: Refusal, keyring: Keyring) -> None:
    """Keeps a refusal's proof if it does show this device to be out."""
    if keyring.roster:
        roster = keyring.roster.merged(refusal.proof)
        if keyring.key not in roster.members:
            keyring.learn(roster)


class Greeting:
    def __init__(self, link: Link, keyring: Keyring, admission: Admission) -> None:
        self._link = link
        self._peer = PublicKey.parse(link.key)
        self._keyring = keyring
        self._admission = admission

    async def run(self) -> set[bytes] | None:
        """The ids of the statements that the peer now holds, or None if either end refused."""
        try:
            return await (self._greet() if self._link.dialled else self._answer())
        except Refused as refused:
            heed(refused.refusal, self._keyring)
            return None

    async def _greet(self) -> set[bytes] | None:
        before = self._keyring.joined_roster
        credentials = tuple(statement.raw for statement in before.credentials(self._keyring.key))
        hello = Hello(mesh=before.mesh, digest=before.digest, credentials=credentials)
        self._link.send(frames.encode(hello))

        _, theirs = await receive_statements(self._link)
        roster = self._keyring.joined_roster.merged(theirs)
        if self._peer in roster.members or self._peer in before.members:
            self._keyring.learn(roster)
        if self._peer not in roster.members:
            turn_away(self._link, roster, self._peer)
            return None
        held = set(map(Statement.id_of, theirs)) if theirs else before.shared.keys()
        send_statements(
            self._link, roster.mesh, (s for s in roster.shared.values() if s.id not in held)
        )
        return set(roster.shared)

    async def _answer(self) -> set[bytes] | None:
        first = await self._link.receive()
        hello = frames.decode(first) if len(first) <= MAX_HELLO_BYTES else None
        if not isinstance(hello, Hello):
            raise PeerError("bad_frame")
        try:
            shown = self._roster_admitting(hello)
        except PeerError as refusal:
            turn_away(self._link, self._keyring.joined_roster, self._peer, refusal.reason)
            return None
        same = hello.digest == shown.digest
        send_statements(self._link, shown.mesh, () if same else shown.shared.values())

        _, theirs = await receive_statements(self._link)
        self._keyring.learn(self._keyring.joined_roster.merged([*hello.credentials, *theirs]))
        return {*shown.shared, *map(Statement.id_of, theirs)}

    def _roster_admitting(self, hello: Hello) -> Roster:
        """The roster in which the dialler is a member, or a `PeerError` with the refusal."""
        if hello.version != GREETING_VERSION:
            raise PeerError("other_version")
        if hello.invite_secret:
            self._admission.redeem(self._peer, hello.invite_secret, hello.name)
        elif hello.mesh != self._keyring.joined_roster.mesh:
            raise PeerError("other_mesh")
        roster = self._keyring.joined_roster.merged(hello.credentials)
        if self._peer in roster.members:
            return roster
        if hello.knock:
            self._admission.answer_knock(self._peer, hello.knock)
            raise PeerError("knocked")
        raise PeerError("not_member")
