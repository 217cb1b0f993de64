"""The decoders of what strangers and members send: each gives a value or a clean refusal."""

import re
from contextlib import suppress
from pathlib import Path

import msgpack
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mesh.crypto import PublicKey, SigningKey
from mesh.crypto.hashing import to_checked_text
from mesh.crypto.phrases import phrase_of
from mesh.errors import MeshError, PeerError
from mesh.membership import frames
from mesh.membership.greeting import Batch
from mesh.membership.invites import InviteCode
from mesh.membership.knocks import Knock
from mesh.roster import Handover, Kind, Roster, Statement
from tests.support.rosters import MESH, admit, key, line_to, secret

blobs = st.binary(max_size=80)
many_blobs = st.lists(blobs, max_size=3).map(tuple)
scalars = st.one_of(
    st.none(), st.booleans(), st.integers(-2, 6), st.floats(), st.text(max_size=4), blobs,
    st.sampled_from([key("a"), key("b"), MESH]),
)  # fmt: skip
values = st.recursive(scalars, lambda inner: st.lists(inner, max_size=8))
codes = st.builds(
    InviteCode,
    st.binary(min_size=32, max_size=32).map(PublicKey),
    st.binary(min_size=16, max_size=16),
)


def signed(fields, by="a"):
    body = msgpack.packb(fields)
    return secret(by).sign("statement", MESH, body) + body


@given(codes)
def test_an_invite_code_survives_being_pasted(code):
    assert InviteCode.parse(f" {code.text[:40]}\r\n{code.text[40:].upper()}\n") == code


@given(codes, st.data())
def test_a_cut_or_mistyped_code_is_refused(code, data):
    at = data.draw(st.integers(0, len(code.text) - 1))
    letter = data.draw(st.sampled_from("az27é0").filter(lambda other: other != code.text[at]))
    for wrong in (code.text[:at], code.text[:at] + letter + code.text[at + 1 :]):
        with pytest.raises(MeshError, match="mistyped"):
            InviteCode.parse(wrong)


@given(st.text() | blobs.map(to_checked_text))
def test_any_text_is_a_code_or_a_clear_error(text):
    with suppress(MeshError):
        assert InviteCode.parse(text).text == text


@given(
    st.one_of(
        st.builds(frames.Hello, st.just(1), blobs, blobs, many_blobs, blobs, st.text(), blobs),
        st.builds(frames.Refusal, st.text(), blobs, many_blobs),
        st.builds(frames.Statements, blobs, many_blobs, st.booleans()),
        st.builds(frames.KnockHeard, blobs),
    )
)
def test_a_frame_decodes_to_itself_even_with_a_field_from_the_future(frame):
    encoded = frames.encode(frame)
    longer = b"\0" + msgpack.packb([*msgpack.unpackb(encoded[1:]), "new"])
    assert frames.decode(encoded) == frames.decode(longer) == frame


@given(st.binary() | values.map(msgpack.packb))
def test_any_bytes_are_a_frame_or_refused(data):
    with suppress(PeerError):
        assert isinstance(frames.decode(b"\0" + data), frames.Frame)


@pytest.mark.parametrize(
    "bomb", [b"\x91" * 100_000, b"\xdd\xff\xff\xff\xff", b"\xc6\xff\xff\xff\xff"]
)
def test_nesting_and_false_lengths_are_refused(bomb):
    with pytest.raises(PeerError):
        frames.decode(b"\0" + bomb)


def test_a_large_roster_is_applied_whole_and_an_endless_one_is_refused():
    statements = [admit("a", f"device{n}") for n in range(800)]
    *early, last = parts = list(frames.batch(MESH, statements))
    batch = Batch()
    assert early
    assert [batch.add(frame) for frame in early] == [None] * len(early)
    assert batch.add(last) == [statement.raw for statement in statements]
    with pytest.raises(PeerError, match="too_large"):
        [batch.add(parts[0]) for _ in range(200)]


@given(st.integers(0, 5), values)
def test_a_signed_statement_with_any_field_is_sound_or_refused(position, value):
    fields = [Kind.ADMIT, key("a"), key("b"), "b", [], 0]
    fields[position] = value
    with suppress(PeerError):
        statement = Statement.verify(signed(fields), MESH)
        assert statement.issuer == key("a")
        assert statement.subject != MESH


@given(st.data())
def test_no_bit_of_a_statement_or_knock_can_change(data):
    statement = admit("a", "b2", "b", replacing=["b"])
    knock = Knock.sign(secret("b2"), MESH, "b", statement.line)
    for kind, raw in ((Statement, statement.raw), (Knock, knock.raw)):
        kind.verify(raw, MESH)
        bit = data.draw(st.integers(0, 8 * len(raw) - 1))
        with pytest.raises(PeerError):
            kind.verify((int.from_bytes(raw) ^ 1 << bit).to_bytes(len(raw)), MESH)


@pytest.mark.parametrize(
    "fields",
    [
        [Kind.APPOINT, key("a"), key("b"), "b", [], 0],
        [Kind.FOUND, key("a"), MESH, "renamed", [], 0],
        [Kind.LEAVE, key("a"), key("b"), "", [], 0],
        [Kind.REVOKE, key("a"), MESH, "", [], 0],
        [Kind.ADMIT, key("a"), key("b"), "b\x1b[2J", [], 0],
        [Kind.ADMIT, key("a"), key("b"), "b", [], 2**60],
        [Kind.ADMIT, key("a"), key("thief"), "b", line_to("b2", "b"), 0],
        [Kind.ADMIT, key("a"), key("b"), "b", line_to("b", "b", "c"), 0],
    ],
    ids=[
        "an appointment by an admin",
        "a founding by an admin",
        "another's leave",
        "revoking the root",
        "a name that drives a terminal",
        "a time with no date",
        "a handover to someone else",
        "a line that loops",
    ],
)
def test_a_good_signature_does_not_excuse(fields):
    with pytest.raises(PeerError):
        Statement.verify(signed(fields), MESH)


def vectors():
    root, admin, device = (SigningKey(bytes([n]) * 32) for n in (1, 2, 3))
    mesh, now = root.public, 1_800_000_000
    appointment = Statement.sign(root, mesh, Kind.APPOINT, admin.public, "a", now=now)
    return {
        "mesh id": mesh.text,
        "fingerprint": mesh.fingerprint,
        "phrase": phrase_of(root).replace(" ", ""),
        "invite": InviteCode(admin.public, bytes(range(16))).text,
        "appoint": appointment.raw.hex(),
        "its id": appointment.id.hex(),
        "digest": Roster(mesh, [appointment]).digest.hex(),
        "handover": Handover.sign(admin, mesh, device.public).signature.hex(),
        "knock": Knock.sign(device, mesh, "b").raw.hex(),
        "hello": frames.encode(frames.Hello(invite_secret=bytes(range(16)), name="b")).hex(),
    }


def test_the_documented_vectors_are_what_the_code_makes():
    page = (Path(__file__).parents[3] / "docs/membership-protocol.md").read_text()
    block = page.partition("## Test vectors")[2].split("```")[1]
    entries = re.findall(r"^(\S[^:\n]*):((?:.*\n)(?: .*\n)*)", block, re.MULTILINE)
    assert {name: "".join(value.split()) for name, value in entries} == vectors()
