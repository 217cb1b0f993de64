"""Remembered results, so that a call that is made again has no second effect."""

import time

from msgspec import Struct

from mcp_node.limits import RETRY_WINDOW_S
from mesh.errors import MeshError
from mesh.store import Store

_SCHEMA = [
    """
    CREATE TABLE retries (
        key TEXT PRIMARY KEY,
        fingerprint TEXT NOT NULL,
        result BLOB NOT NULL,
        kept_at REAL NOT NULL
    );
    """
]


class Attempt(Struct, frozen=True):
    """What makes two calls the same call.

    A caller's own `request_id` is `chosen`, and its fingerprint is a hash of the arguments. The
    stdio relay numbers the other calls, because it sends them again when the node restarts. It
    reuses a key as soon as it has the answer, so its calls do not make the table grow.
    """

    key: str
    fingerprint: str
    chosen: bool = False
    new: bool = False
    """Known not to have been made before, so there is no result to look for."""


class Retries:
    def __init__(self, store: Store) -> None:
        self._store = store
        store.migrate("retries", _SCHEMA)

    def result_of(self, attempt: Attempt) -> bytes | None:
        if attempt.new:
            return None
        row = self._store.one(
            "SELECT CASE WHEN fingerprint = ? THEN result END FROM retries WHERE key = ?",
            (attempt.fingerprint, attempt.key),
        )
        if row and row[0]:
            return bytes(row[0])
        if row and attempt.chosen:
            raise MeshError(
                "invalid_request",
                "This request_id was already used with other arguments. "
                "Repeat the same arguments to retry, or choose a new id for a new request.",
            )
        return None

    def keep(self, attempt: Attempt, result: bytes) -> None:
        self._store.execute(
            "INSERT INTO retries VALUES (?1, ?2, ?3, ?4) ON CONFLICT (key) "
            "DO UPDATE SET fingerprint = ?2, result = ?3, kept_at = ?4",
            (attempt.key, attempt.fingerprint, result, time.time()),
        )

    def prune(self) -> None:
        self._store.execute(
            "DELETE FROM retries WHERE kept_at < ?", (time.time() - RETRY_WINDOW_S,)
        )
