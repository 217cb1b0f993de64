"""Nodes that are forked from a process which has done their imports: most of a start's cost.

Each is still a real process that runs the daemon's own `main`. Run as a module, this is the parent.
It reads an environment from each line of input, and answers once that node serves or has failed.
"""

import gc
import importlib
import json
import os
import signal
import subprocess
import sys
import threading
import traceback
from functools import cached_property
from pathlib import Path

from mcp_node.home import Home


class ForkServer:
    def __init__(self):
        self._turn = threading.Lock()

    @cached_property
    def _process(self):
        return subprocess.Popen(
            [sys.executable, "-m", __name__],
            cwd=Path(__file__).parents[2],
            env={"LANG": "C.UTF-8"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def start(self, env):
        """Return once the node serves or has given up."""
        with self._turn:
            print(json.dumps(env), file=self._process.stdin, flush=True)
            assert self._process.stdout.readline(), "the fork server has died"

    def close(self):
        if "_process" in vars(self):
            self._process.communicate()


def _serve():
    from mcp_node import daemon, node

    for module in ("serve.doors", *(f"{feature}.feature" for feature in node.FEATURES)):
        importlib.import_module(f"mcp_node.{module}")
    gc.freeze()  # or each child's first collection would copy every page
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # leaves no zombies
    for line in sys.stdin:
        report, reporter = os.pipe()
        if os.fork() == 0:
            try:
                os._exit(daemon.main({"lock": _move_in(json.loads(line)), "report": reporter}))
            finally:
                traceback.print_exc()
                os._exit(1)
        os.close(reporter)
        with open(report) as reader:
            print(reader.read(), flush=True)


def _move_in(env):
    """Become the process that `mesh up` would have launched, and return the home's lock."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.setsid()
    os.chdir("/")
    os.environ.clear()
    os.environ.update(env)
    home = Home()
    home.create()
    log = os.open(home.log, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    for target, source in enumerate((os.open(os.devnull, os.O_RDONLY), log, log)):
        os.dup2(source, target)
    lock = home.lock()
    if lock is None:  # a relay has started the node meanwhile
        os._exit(0)
    return lock


if __name__ == "__main__":
    _serve()
