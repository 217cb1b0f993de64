import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding
from hypothesis import given
from hypothesis import strategies as st

from mesh.crypto import PublicKey, SealingKey, SigningKey, certificate_key, certificate_pem
from mesh.crypto.certificates import _certificate
from mesh.crypto.phrases import lock, phrase_of, root_of, unlock
from mesh.errors import MeshError, PeerError
from tests.support.rosters import MESH, key, secret

seeds = st.binary(min_size=32, max_size=32)


def test_a_seed_gives_the_public_key_of_rfc_8032():
    seed = bytes.fromhex("9d61b19deffd5a60ba844af492ec2cc44449c5697b326919703bac031cae7f60")
    public = "d75a980182b10ab7d54bfed3c964073a0ee172f3daa62325af021a68f707511a"
    assert SigningKey(seed).public.hex() == public


@pytest.mark.parametrize(
    ("signer", "label", "mesh", "payload"),
    [
        ("b", "mail", MESH, b"hi"),
        ("a", "call", MESH, b"hi"),
        ("a", "mail", key("another mesh"), b"hi"),
        ("a", "mail", MESH, b"hi!"),
    ],
)
def test_a_signature_serves_one_key_purpose_mesh_and_payload(signer, label, mesh, payload):
    key("a").verify("mail", MESH, b"hi", secret("a").sign("mail", MESH, b"hi"))
    with pytest.raises(PeerError, match="bad_signature"):
        key("a").verify("mail", MESH, b"hi", secret(signer).sign(label, mesh, payload))


def test_a_signature_of_the_wrong_length_cannot_smuggle_in_a_longer_message():
    prefix = b"teammesh/1/mail\0" + MESH
    signature = secret("a").sign("mail", MESH, prefix + b"hi")
    with pytest.raises(PeerError):
        key("a").verify("mail", MESH, b"hi", signature + prefix)


@given(seeds)
def test_a_key_survives_being_pasted(raw):
    text = PublicKey(raw).text
    assert PublicKey.parse(f"  {text[:20].upper()}\r\n{text[20:]}\n") == raw


@given(seeds, st.integers(0, 55), st.sampled_from("abcdefghijklmnopqrstuvwxyz234567é0 "))
def test_a_slip_in_a_key_is_caught(raw, position, letter):
    text = PublicKey(raw).text
    if text[position] != letter:
        with pytest.raises(MeshError, match="mistyped"):
            PublicKey.parse(text[:position] + letter + text[position + 1 :])


def test_only_a_whole_fingerprint_matches():
    fingerprint = key("a").fingerprint
    assert key("a").matches(fingerprint.upper().replace("-", " "))
    assert not key("a").matches(fingerprint[:-1])
    assert not key("b").matches(fingerprint)


def test_a_box_opens_only_between_its_two_keys():
    a, b, c = (SealingKey.generate() for _ in range(3))
    sealed = a.box(b.public).seal(b"for b")
    assert b.box(a.public).open(sealed) == b"for b"
    for box, data in (
        (c.box(a.public), sealed),
        (b.box(a.public), sealed[:-1]),
        (b.box(a.public), b""),
    ):
        with pytest.raises(PeerError, match="bad_seal"):
            box.open(data)


@pytest.mark.parametrize("peer", [bytes(32), b"short"])
def test_a_sealing_key_that_would_hide_nothing_is_refused(peer):
    with pytest.raises(PeerError, match="bad_key"):
        SealingKey.generate().box(peer)


def test_a_certificate_yields_its_device_key_and_no_other_kind():
    def der(pem):
        return x509.load_pem_x509_certificate(pem).public_bytes(Encoding.DER)

    assert certificate_key(der(certificate_pem(secret("a")))) == key("a")
    p256 = ec.generate_private_key(ec.SECP256R1()).public_key()
    for bad in (der(_certificate("x", p256, is_issuer=False)), b"junk"):
        with pytest.raises(PeerError, match="bad_certificate"):
            certificate_key(bad)


@given(seeds)
def test_a_phrase_is_read_as_people_write_it_down(seed):
    words = phrase_of(SigningKey(seed)).split()
    noted = "\ufeff" + "\r\n".join(f"{n}. {word.title()}," for n, word in enumerate(words, 1))
    assert root_of(noted).seed == seed


def test_a_wrong_phrase_is_explained_without_repeating_it():
    words = phrase_of(secret("root")).split()
    for wrong, cause in (
        (words[:-1], "this has 23"),
        ([*words[:4], words[4] + "q", *words[5:]], "Word 5"),
        ([words[1], words[0], *words[2:]], "out of order"),
    ):
        with pytest.raises(MeshError, match=cause) as raised:
            root_of(" ".join(wrong))
        assert words[4] not in raised.value.message


def test_a_locked_secret_opens_with_its_passphrase_however_the_accents_were_typed():
    locked = lock(b"the key", "caf\u00e9 au lait")
    assert b"the key" not in locked
    assert unlock(locked, "cafe\u0301 au lait") == b"the key"
    for data, passphrase in ((locked, "cafe au lait"), (locked[:5], "caf\u00e9 au lait")):
        with pytest.raises(MeshError, match="passphrase is wrong"):
            unlock(data, passphrase)
