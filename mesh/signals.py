"""How a lower layer tells the layers above it that something happened."""

from collections.abc import Callable
from typing import Generic, ParamSpec

P = ParamSpec("P")


class Signal(Generic[P]):
    """Calls its listeners at once, in the order in which they connected."""

    def __init__(self) -> None:
        self._listeners: tuple[Callable[P, object], ...] = ()

    def connect(self, listener: Callable[P, object]) -> None:
        self._listeners += (listener,)

    def disconnect(self, listener: Callable[P, object]) -> None:
        place = self._listeners.index(listener)
        self._listeners = self._listeners[:place] + self._listeners[place + 1 :]

    def emit(self, *args: P.args, **kwargs: P.kwargs) -> None:
        for listener in self._listeners:
            listener(*args, **kwargs)
