"""Certificates that let TLS prove who holds a device key.

OpenSSL accepts a client certificate only if a trusted issuer signed it. So every device signs its
own with one issuer key that is public on purpose. The issuer grants nothing: TLS proves that the
peer holds the certificate's key, and the roster decides what that key may do.
"""

from datetime import UTC, datetime

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from mesh.crypto.hashing import digest
from mesh.crypto.signing import PublicKey, SigningKey
from mesh.errors import PeerError

_ISSUER_KEY = Ed25519PrivateKey.from_private_bytes(digest(b"teammesh/1/open-issuer"))
_ISSUER_NAME = "teammesh open issuer"


def issuer_pem() -> str:
    """The certificate that a listener trusts, for `load_verify_locations(cadata=...)`."""
    return _certificate(_ISSUER_NAME, _ISSUER_KEY.public_key(), is_issuer=True).decode()


def certificate_pem(key: SigningKey) -> bytes:
    """A device's SECRET key and its certificate, as one file for `load_cert_chain`."""
    secret = Ed25519PrivateKey.from_private_bytes(key.seed)
    secret_pem = secret.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return secret_pem + _certificate("teammesh device", secret.public_key(), is_issuer=False)


def certificate_key(der: bytes) -> PublicKey:
    """The device key in a peer's certificate. TLS accepts other kinds of key; a mesh does not."""
    try:
        key = x509.load_der_x509_certificate(der).public_key()
    except (ValueError, UnsupportedAlgorithm, x509.InvalidVersion):
        raise PeerError("bad_certificate") from None
    if not isinstance(key, Ed25519PublicKey):
        raise PeerError("bad_certificate")
    return PublicKey(key.public_bytes_raw())


def _certificate(subject: str, key: Ed25519PublicKey, *, is_issuer: bool) -> bytes:
    return (
        x509.CertificateBuilder()
        .subject_name(_name(subject))
        .issuer_name(_name(_ISSUER_NAME))
        .public_key(key)
        .serial_number(1 if is_issuer else 2)
        # Valid for all time, so that a wrong clock cannot break a link.
        .not_valid_before(datetime(1970, 1, 1, tzinfo=UTC))
        .not_valid_after(datetime(9999, 12, 31, tzinfo=UTC))
        .add_extension(x509.BasicConstraints(ca=is_issuer, path_length=None), critical=True)
        .sign(_ISSUER_KEY, algorithm=None)
        .public_bytes(Encoding.PEM)
    )


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, common_name)])
