"""Typed keys and what they do. The only importer of PyNaCl and cryptography."""

from mesh.crypto.certificates import certificate_key, certificate_pem, issuer_pem
from mesh.crypto.hashing import digest
from mesh.crypto.sealing import Box, SealingKey, SealingPublicKey
from mesh.crypto.signing import KEY_BYTES, SIGNATURE_BYTES, PublicKey, SigningKey

__all__ = [
    "KEY_BYTES",
    "SIGNATURE_BYTES",
    "Box",
    "PublicKey",
    "SealingKey",
    "SealingPublicKey",
    "SigningKey",
    "certificate_key",
    "certificate_pem",
    "digest",
    "issuer_pem",
]
