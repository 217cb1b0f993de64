"""Damaged membership frames, and damaged statements and knocks that bear a good signature."""

from contextlib import suppress

from mesh.crypto import SIGNATURE_BYTES
from mesh.errors import PeerError
from mesh.membership import frames
from mesh.membership.knocks import Knock
from tests.fuzz import mutate
from tests.support.rosters import MESH, admit, appoint, leave, line_to, revoke, roster_of, secret


def _signed_again(random, raw, signer, label):
    body = mutate.packed(random, raw[SIGNATURE_BYTES:])
    return secret(signer).sign(label, MESH, body) + body


def membership_inputs(random):
    signers = {
        appoint("a"): "root",
        admit("a", "b"): "a",
        admit("a", "c2", "c", replacing=["c"]): "a",
        revoke("a", "d"): "a",
        leave("c"): "c",
    }
    roster, raws = roster_of(*signers), tuple(statement.raw for statement in signers)
    knock = Knock.sign(secret("b2"), MESH, "b", line_to("b2", "b")).raw
    seeds = [
        frames.encode(frame)
        for frame in (
            frames.Hello(1, MESH, roster.digest, raws, bytes(16), "name", knock),
            frames.Refusal("not_member", MESH, raws),
            frames.Statements(MESH, raws, more=False),
            frames.KnockHeard(knock),
        )
    ]
    while True:
        with suppress(PeerError):
            frame = frames.decode(frames.MARK + mutate.packed(random, random.choice(seeds)[1:]))
            assert frames.decode(frames.encode(frame)) == frame
        with suppress(PeerError):
            Knock.verify(_signed_again(random, knock, "b2", "knock"), MESH).can_be_approved(roster)
        statement, signer = random.choice(list(signers.items()))
        grown = roster.merged([_signed_again(random, statement.raw, signer, "statement")])
        assert MESH not in grown.members
        assert all(grown.member(member.id) == member for member in grown.members.values())
        yield
