"""Who may use the dashboard: a link's code is traded, once, for a pass.

Both live only in memory. So a pass that a browser still holds is worthless to whatever program
takes the port after the node has stopped.
"""

import hashlib
import secrets
from dataclasses import dataclass

from mesh.errors import MeshError

CODE_LIFETIME_S = 120
PASS_IDLE_S = 86_400


@dataclass
class _Code:
    expires_at: float
    bought: bytes | None = None


class Passes:
    """Secrets are looked up by digest, so the time that a lookup takes says nothing of them."""

    def __init__(self) -> None:
        self._codes: dict[bytes, _Code] = {}
        self._used_at: dict[bytes, float] = {}

    def new_code(self, now: float) -> str:
        self._codes = {key: code for key, code in self._codes.items() if code.expires_at > now}
        self._used_at = {key: at for key, at in self._used_at.items() if now - at < PASS_IDLE_S}
        text = secrets.token_urlsafe(24)
        self._codes[_digest(text)] = _Code(now + CODE_LIFETIME_S)
        return text

    def trade(self, text: str, held: str, now: float) -> str:
        """The pass for a code. `held` is the one that the browser already has, if any."""
        code = self._codes.get(_digest(text))
        if code and code.expires_at > now:
            if code.bought is None:
                bought = secrets.token_urlsafe(32)
                code.bought = _digest(bought)
                self._used_at[code.bought] = now
                return bought
            # Other users can read a browser's command line. If two browsers show one code, nobody
            # can tell which is the owner's, so neither stays in.
            if code.bought != _digest(held):
                self._used_at.pop(code.bought, None)
        if self._admits(held, now):
            return held
        raise MeshError(
            "unauthorized", "This link has been used or has expired. Run `mesh ui` for a new one."
        )

    def check(self, held: str, now: float) -> None:
        if not self._admits(held, now):
            raise MeshError("unauthorized", "This browser is not let in. Run `mesh ui` for a link.")

    def _admits(self, held: str, now: float) -> bool:
        key = _digest(held)
        if key not in self._used_at or now - self._used_at[key] >= PASS_IDLE_S:
            return False
        self._used_at[key] = now
        return True


def _digest(secret: str) -> bytes:
    return hashlib.sha256(secret.encode(errors="replace")).digest()
