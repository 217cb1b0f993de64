"""The engine's ports in a real node: the event loop for a clock, and a file for a vault."""

import asyncio
import time
from pathlib import Path

from mesh.files import write_private
from mesh.gossip.ports import Callback, Timer
from mesh.system import uptime


class LoopClock:
    time = staticmethod(time.time)
    uptime = staticmethod(uptime)

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self.stopped = False

    def call_later(self, delay_s: float, callback: Callback) -> Timer:
        if delay_s <= 0:
            return self._loop.call_soon(self._run, callback)
        return self._loop.call_later(delay_s, self._run, callback)

    def _run(self, callback: Callback) -> None:
        if not self.stopped:
            callback()


class FileVault:
    def __init__(self, path: Path) -> None:
        self._path = path

    def load(self) -> bytes | None:
        return self._path.read_bytes() if self._path.exists() else None

    def save(self, secret: bytes) -> None:
        write_private(self._path, secret)
