"""The one rule for the names of meshes, devices, teams and agents."""

import unicodedata
from functools import lru_cache

from mesh.errors import MeshError

MAX_NAME_LENGTH = 64


@lru_cache(maxsize=1024)
def fold(name: str) -> str:
    """The form in which two names are compared: without regard to letter case."""
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", name).casefold())


@lru_cache(maxsize=1024)
def checked_name(text: str, what: str) -> str:
    """`text` in NFC, or an `invalid_request` error that says why it cannot name a `what`."""
    # Both forms can be longer than what was typed, and each is stored and checked again later.
    normal = unicodedata.normalize("NFC", text)
    if not 0 < (length := max(len(normal), len(fold(text)))) <= MAX_NAME_LENGTH:
        raise MeshError(
            "invalid_request",
            f"The {what} name must have 1 to {MAX_NAME_LENGTH} characters, not {length}.",
        )
    for character in text:
        if not _allowed(character):
            raise MeshError(
                "invalid_request",
                f"The {what} name {text!r} holds {character!r}. "
                "Choose one without ':', spaces or control characters.",
            )
    return normal


def as_name(text: str) -> str:
    """The nearest valid name to text that nobody chose as one, such as a folder's name."""
    return "".join(c if _allowed(c) else "-" for c in fold(text))[:MAX_NAME_LENGTH] or "default"


def _allowed(character: str) -> bool:
    # Unassigned code points (Cn) pass, so that Pythons with different Unicode tables agree.
    category = unicodedata.category(character)
    return character != ":" and category not in ("Cc", "Cf", "Cs", "Zl", "Zp", "Zs")
