"""Throw-away devices for `mesh demo`: real nodes on loopback, driven by the real command line."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from mcp_node.cli.connection import Json, ask, stop_node
from mcp_node.home import Home
from mesh.errors import MeshError

T = TypeVar("T")

_MESH = "import sys; from mcp_node.cli.main import main; sys.exit(main())"
_PATIENCE_S = 45
_POLL_S = 0.02

_interrupted = threading.Event()


class Laptop:
    """It shares nothing with the user's own node: no file, no port and no setting."""

    def __init__(self, name: str, folder: Path, team: str) -> None:
        self.name = name
        self._folder = folder
        self._project = folder / team
        self._project.mkdir(parents=True)
        self._home = Home(str(folder / "mesh"))
        self._env = {
            "PATH": os.defpath,
            "PYTHONPATH": os.pathsep.join(sys.path),
            "HOME": str(folder),
            "LOGNAME": name,
            "GIT_CEILING_DIRECTORIES": str(folder),
            "MESH_HOME": self._home.path,
            "MESH_DEVICE": name,
            "MESH_LISTEN": "127.0.0.1",
            "MESH_MDNS": "0",
            "MESH_PORT": "0",
            "MESH_PEER_PORT": "0",
        }

    def mesh(self, *words: str) -> Json:
        """Runs `mesh WORDS`. Its failure is raised."""
        _heed_interrupt()
        command = subprocess.run(
            [sys.executable, "-P", "-c", _MESH, *words, "--json", "--yes"],
            env=self._env,
            cwd=self._project,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        result: Json = json.loads(command.stdout)
        if command.returncode:
            raise MeshError(
                result["error"], f"On the demo's device {self.name}: {result['message']}"
            )
        return result

    def look(self, operation: str, **arguments: object) -> Json:
        """Asks the node directly, which is quick enough to repeat while waiting."""
        return ask(self._home, {"operation": operation, "arguments": arguments}, start=False)

    def files_holding(self, text: str) -> int:
        files = (path for path in self._folder.rglob("*") if path.is_file())
        return sum(text.encode() in path.read_bytes() for path in files)

    def stop(self) -> None:
        stop_node(self._home)


@contextmanager
def laptops(*names: str, team: str) -> Iterator[list[Laptop]]:
    """Running nodes in no mesh, of which nothing is left afterwards."""
    # An interrupt waits for the command in hand, which may be starting a node that must be stopped.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: _interrupted.set())
    with tempfile.TemporaryDirectory(prefix="mesh-demo-") as folder:
        made = [Laptop(name, Path(folder, name), team) for name in names]
        try:
            with ThreadPoolExecutor() as pool:
                list(pool.map(lambda laptop: laptop.mesh("up"), made))
            yield made
        finally:
            with ThreadPoolExecutor() as pool:
                list(pool.map(Laptop.stop, made))


def wait_for(what: str, look: Callable[[], T | None]) -> T:
    deadline = time.monotonic() + _PATIENCE_S
    while not (found := look()):
        _heed_interrupt()
        if time.monotonic() > deadline:
            raise MeshError("demo_failed", f"Waited {_PATIENCE_S} s in vain for {what}.")
        time.sleep(_POLL_S)
    return found


def _heed_interrupt() -> None:
    if _interrupted.is_set():
        raise KeyboardInterrupt
