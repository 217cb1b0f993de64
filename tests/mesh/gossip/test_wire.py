"""The bytes on the wire: the vectors of docs/protocol.md, and what the decoders refuse."""

import re
from pathlib import Path
from unittest import mock

import msgpack
import nacl.public
import nacl.signing
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import astuple

from mesh import limits
from mesh.codec import pack
from mesh.crypto import SealingKey, SigningKey, digest
from mesh.delivery.formats import Bundle, Letter, Profile, Receipt, Request, Response
from mesh.errors import PeerError
from mesh.gossip import frames
from mesh.gossip.fields import NEVER
from mesh.gossip.presence import Links
from mesh.gossip.records import Body, Kind, Record
from tests.simulator.stage import inject, values

DOCUMENT = Path(__file__).parents[3] / "docs" / "protocol.md"

MESH, ALICE, BOB = (SigningKey(bytes([n]) * 32) for n in (1, 2, 3))
ALICE_SEALING, BOB_SEALING = (SealingKey(bytes([n]) * 32) for n in (4, 5))
BOOT, OTHER_BOOT, NONCE = b"\6" * 8, b"\7" * 8, b"\x08" * 24
TIME = 1_800_000_000_000_000
MESSAGE = f"{TIME:014x}" + "09" * 9


def signed(kind, slot, value, keep=NEVER):
    body = Body(kind, ALICE.public, slot, TIME, TIME, 0, keep, value)
    return Record.sign(body, ALICE, MESH.public)


def computed_vectors(device):
    engine = device.engine
    engine.local.id = ALICE.public.text
    with mock.patch("os.urandom", return_value=ALICE_SEALING.secret):
        engine.keyring.rotate()
    slot = f"{BOB.public.text}/{MESSAGE}"
    with mock.patch("os.urandom", return_value=NONCE):
        letter = Letter("mail", "", None, b"hi")
        sealed = engine.keyring.seal(Kind.MAIL, slot, letter, BOB_SEALING.public)
    record = signed(Kind.SLOT, "brief", b"hi")
    return {
        "slot record": record.wire,
        "its id": record.id,
        "digest of an empty bucket": engine.replica.table.digest("0"),
        "mail record": signed(Kind.MAIL, slot, sealed, keep=TIME + 60_000_000).wire,
        "content of a bundle": pack(Bundle(((MESSAGE, TIME + 60_000_000, letter),))),
        "profile value": pack(Profile(ALICE_SEALING.public, ("10.0.0.1:9101",), ((BOOT, 0),))),
        "links value": pack(Links(BOOT, None, BOB.public[:8])),
        "receipt value": pack(Receipt(OTHER_BOOT, TIME, 1, ((MESSAGE, None),))),
        "request": pack(Request(OTHER_BOOT, BOOT, 1, "mesh/ping", b"")),
        "response": pack(Response(BOOT, 1, False, b"")),
        "link message": frames.encode([frames.Hello(1, BOOT, TIME), frames.Have((record.id,))]),
    }


def documented_vectors():
    block = DOCUMENT.read_text().partition("## Test vectors")[2]
    found = re.findall(r"^(\w[\w ]+):\n((?:  [0-9a-f]+\n)+)", block, re.MULTILINE)
    return {name: bytes.fromhex(digits) for name, digits in found}


def test_the_documented_vectors_are_what_is_sent(world):
    assert computed_vectors(world.devices[0]) == documented_vectors()


def test_the_document_is_enough_to_verify_and_open_mail():
    wire = documented_vectors()["mail record"]
    kind, key, slot, *_, value = msgpack.unpackb(wire[64:])
    nacl.signing.VerifyKey(key).verify(b"teammesh/1/record\0" + MESH.public + wire[64:], wire[:64])

    sender_key, _, box = msgpack.unpackb(value)
    secret = nacl.public.PrivateKey(BOB_SEALING.secret)
    plain = nacl.public.Box(secret, nacl.public.PublicKey(sender_key)).decrypt(box)

    assert plain[:16] == digest(f"{kind}/{ALICE.public.text}/{slot}".encode(), 16)
    assert msgpack.unpackb(plain[16:]) == ["mail", "", None, b"hi"]


@pytest.mark.parametrize("count", [32, 33])
def test_the_document_is_enough_to_compute_a_digest(world, count):
    def expected(prefix):
        inside = sorted(each for each in ids if each.hex().startswith(prefix))
        if len(inside) <= 32:
            return digest(b"\0" + b"".join(inside), 16)
        return digest(b"\1" + b"".join(expected(f"{prefix}{n:x}") for n in range(16)), 16)

    replica = world.devices[0].engine.replica
    ids = [replica.publish(Kind.SLOT, str(n), b"").record.id for n in range(count)]
    assert replica.table.digest("0") == expected("0")


counts = st.integers(0, NEVER)
ids = st.lists(st.binary(min_size=20, max_size=20), max_size=3).map(tuple)
prefixes = st.text("0123456789abcdef", min_size=1, max_size=8)
any_frame = st.one_of(
    st.builds(frames.Hello, counts, st.binary(min_size=8, max_size=8), counts),
    st.builds(frames.Push, st.binary()),
    st.builds(frames.Have, ids),
    st.builds(frames.Want, ids),
    st.builds(frames.Summary, prefixes, st.binary()),
    st.builds(frames.Listing, prefixes, ids),
    st.builds(frames.Direct, st.integers(0, limits.MAX_HOPS), st.binary()),
    st.builds(frames.Holding, st.lists(st.text(), max_size=3).map(tuple)),
)
any_body = st.builds(
    Body,
    *(st.sampled_from(Kind), st.just(ALICE.public), st.text()),
    *(counts, counts, counts, counts, st.none() | st.binary()),
)


@given(st.lists(any_frame))
def test_frames_decode_to_what_was_encoded(batch):
    assert frames.decode(frames.encode(batch)) == batch


@given(any_body, st.data())
def test_a_record_verifies_as_signed_and_not_with_any_bit_changed(body, data):
    wire = Record.sign(body, ALICE, MESH.public).wire
    assert Record.parse(wire).body == body
    Record.parse(wire).verify(MESH.public)

    changed = int.from_bytes(wire) ^ 1 << data.draw(st.integers(0, 8 * len(wire) - 1))
    with pytest.raises(PeerError):
        Record.parse(changed.to_bytes(len(wire))).verify(MESH.public)
    with pytest.raises(PeerError):
        Record.parse(wire).verify(BOB.public)


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        (b"", "bad_encoding"),
        (b"\xdd\xff\xff\xff\xff", "bad_shape"),
        # Which of the two depends on how deep the interpreter lets C code recurse.
        (b"\x91" * limits.MAX_RECORD_BYTES + b"\x90", "bad_encoding|bad_shape"),
        (pack([[1, b""]] * (limits.MAX_BATCH_ITEMS + 1)), "bad_shape"),
        (pack([[1, b""]]) + b"\0", "bad_encoding"),
        (pack([[1, {"a": 1}]]), "bad_shape"),
        (pack(7), "bad_shape"),
        (pack([[]]), "bad_shape"),
        (pack([[True, b""]]), "bad_shape"),
        (pack([[-1, b""]]), "bad_shape"),
        (pack([[1]]), "bad_shape"),
        (pack([[1, "text"]]), "bad_shape"),
        (pack([[2, [b"short"]]]), "bad_shape"),
        (pack([[2, [bytes(20)] * (limits.MAX_BATCH_ITEMS + 1)]]), "bad_shape"),
        (pack([[99], [1, "text"]]), "bad_shape"),
        (pack([[4, "0\n", b""]]), "bad_shape"),
        (pack([[6, limits.MAX_HOPS + 1, b""]]), "bad_shape"),
    ],
    ids=lambda value: value if isinstance(value, str) else value[:12].hex(),
)
def test_a_malformed_message_is_refused(message, reason):
    with pytest.raises(PeerError, match=reason):
        frames.decode(frames.CHANNEL + message)


def test_what_a_later_version_adds_is_skipped_and_passed_on_intact(world):
    a, b, c = world.devices
    later = frames.CHANNEL + pack([[99, "new"], [1, b"record", "new"]])
    assert frames.decode(later) == [frames.Push(b"record")]

    body = pack([*astuple(a.engine.local.sign(Kind.SLOT, "brief", b"text").body), "new"])
    inject(a, b, frames.Push(a.key.sign("record", a.roster.mesh, body) + body))

    world.run(3 * limits.SYNC_S)
    assert values(c) == {"brief": b"text"}


@pytest.mark.parametrize(("depth", "stored"), [(512, True), (513, False)])
@pytest.mark.parametrize("inside", ["body", "value"])
def test_what_is_appended_is_stored_only_if_any_caller_could_decode_it(
    world, inside, depth, stored
):
    def with_nesting(encoded):
        return bytes([encoded[0] + 1]) + encoded[1:] + b"\x91" * (depth - 1) + b"\x90"

    a, b, _ = world.devices
    value = pack(a.engine.profiles.of(a.id))
    value = with_nesting(value) if inside == "value" else value
    body = pack(a.engine.local.sign(Kind.PROFILE, "", value).body)
    body = with_nesting(body) if inside == "body" else body
    wire = a.key.sign("record", a.roster.mesh, body) + body
    inject(a, b, frames.Push(wire))

    kept = b.engine.replica.table.get(Kind.PROFILE, "", a.id).signed.record
    assert (kept.wire == wire) == stored
