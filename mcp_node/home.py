"""The folder that holds everything a device stores, and the node's own files in it.

Paths are plain strings, because importing pathlib would add a third to the start of a hook.
"""

import fcntl
import os

from mcp_node.system import socket_path
from mesh.errors import MeshError


class Home:
    def __init__(self, path: str | None = None) -> None:
        chosen = path or os.environ.get("MESH_HOME") or "~/.teammesh"
        self.path = os.path.realpath(os.path.expanduser(chosen))
        self.config = os.path.join(self.path, "config.toml")
        self.log = os.path.join(self.path, "node.log")
        self.token = os.path.join(self.path, "token")
        self._lock = os.path.join(self.path, "node.lock")

    @property
    def socket(self) -> str:
        return socket_path(self.path, "node.sock")

    def create(self) -> None:
        try:
            os.makedirs(self.path, mode=0o700, exist_ok=True)
            os.chmod(self.path, 0o700)
        except OSError as error:
            raise MeshError(
                "storage_unavailable",
                f"Cannot use {self.path} as the home folder: {error.strerror}. "
                "Set MESH_HOME to a folder of your own.",
            ) from error

    def lock(self) -> int | None:
        """Take the lock that one node holds for as long as it lives, and return its descriptor.

        Returns None if another process has it. The kernel frees it however that process ends.
        """
        descriptor = os.open(self._lock, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            return None
        return descriptor

    def is_locked(self) -> bool:
        if not os.path.exists(self._lock):
            return False
        descriptor = self.lock()
        if descriptor is not None:
            os.close(descriptor)
        return descriptor is None
