"""Secrets that people keep: the recovery phrase, and the passphrase of a backup."""

import re
import unicodedata

import nacl.exceptions
import nacl.secret
import nacl.utils
from mnemonic import Mnemonic
from nacl.pwhash import argon2id

from mesh.crypto.signing import SigningKey
from mesh.errors import MeshError

PHRASE_WORDS = 24

# libsodium's "moderate" cost, written out because stored backups depend on it.
_ARGON2_PASSES = 3
_ARGON2_BYTES = 256 * 1024 * 1024


def phrase_of(root: SigningKey) -> str:
    """The seed of a root key as BIP-39 English words."""
    return Mnemonic("english").to_mnemonic(root.seed)


def root_of(phrase: str) -> SigningKey:
    """The inverse of `phrase_of`. Letter case, numbering and punctuation do not matter.

    No error repeats a word: errors reach logs.
    """
    english = Mnemonic("english")
    words = re.findall(r"[^\W\d_]+", phrase.lower())
    if len(words) != PHRASE_WORDS:
        raise _bad_phrase(f"A recovery phrase has {PHRASE_WORDS} words, and this has {len(words)}.")
    for position, word in enumerate(words, start=1):
        if word not in english.wordlist:
            raise _bad_phrase(f"Word {position} of the recovery phrase is misspelt.")
    try:
        return SigningKey(bytes(english.to_entropy(words)))
    except ValueError:
        raise _bad_phrase("A word of the recovery phrase is wrong or out of order.") from None


def lock(plain: bytes, passphrase: str) -> bytes:
    """A random salt, then `plain` in a secret box. Slow on purpose: call it off the event loop."""
    salt = nacl.utils.random(argon2id.SALTBYTES)
    return salt + _box(passphrase, salt).encrypt(plain)


def unlock(locked: bytes, passphrase: str) -> bytes:
    """The inverse of `lock`."""
    salt, sealed = locked[: argon2id.SALTBYTES], locked[argon2id.SALTBYTES :]
    try:
        return _box(passphrase, salt).decrypt(sealed)
    except nacl.exceptions.CryptoError:
        raise MeshError(
            "wrong_passphrase",
            "The passphrase is wrong, or the backup is damaged. Nothing was changed; try again.",
        ) from None


def _box(passphrase: str, salt: bytes) -> nacl.secret.SecretBox:
    typed = unicodedata.normalize("NFC", passphrase).encode()
    size = nacl.secret.SecretBox.KEY_SIZE
    return nacl.secret.SecretBox(argon2id.kdf(size, typed, salt, _ARGON2_PASSES, _ARGON2_BYTES))


def _bad_phrase(cause: str) -> MeshError:
    return MeshError("wrong_phrase", f"{cause} Check it against what `mesh init` showed.")
