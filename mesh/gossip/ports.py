"""All that the state machines know of the world. A node and the simulator each supply these."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

Callback = Callable[[], object]


class Timer(Protocol):
    def cancel(self) -> None: ...


class Clock(Protocol):
    def time(self) -> float:
        """Seconds since 1970, as far as this device knows. It may be wrong, and may leap."""

    def uptime(self) -> float:
        """Seconds that never leap, and that count sleep."""

    def call_later(self, delay_s: float, callback: Callback) -> Timer: ...


class Storage(Protocol):
    """SQL with nested transactions, as `mesh.store.Database` describes."""

    def migrate(self, component: str, steps: Sequence[str]) -> None: ...
    def transaction(self) -> AbstractContextManager[None]: ...
    def execute(self, sql: str, params: Sequence[Any] = ()) -> Any: ...
    def executemany(self, sql: str, rows: Iterable[Sequence[Any]]) -> Any: ...
    def one(self, sql: str, params: Sequence[Any] = ()) -> Any: ...
    def all(self, sql: str, params: Sequence[Any] = ()) -> list[Any]: ...
    def after_commit(self, callback: Callback) -> None: ...
    def on_rollback(self, callback: Callback) -> None: ...
    def report_damage(self, cause: str) -> Exception: ...

    def when_synced(self, callback: Callback) -> None:
        """Calls back once all that is committed would survive a power cut."""


class Vault(Protocol):
    """One secret that is kept outside the database, so that it can be destroyed."""

    def load(self) -> bytes | None: ...
    def save(self, secret: bytes) -> None: ...


class Link(Protocol):
    """An ordered channel to a member whose key is proven."""

    @property
    def backlog(self) -> int:
        """Bytes that were sent and have not left yet."""

    def send(self, message: bytes, /) -> None: ...
