"""The node's process: `python -m mcp_node.daemon REQUEST`.

REQUEST is JSON. `lock` is a descriptor of the home's lock, which whoever starts the node has
taken. `flags` are those of `mesh up`. To a `report` descriptor the node writes why it cannot
start, or it closes it once it serves. With `foreground`, the log also goes to standard error.
"""

import asyncio
import gc
import json
import logging
import os
import signal
import sys
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import Any

from mcp_node import __version__
from mcp_node.home import Home
from mcp_node.node import running_node
from mcp_node.settings import Settings
from mcp_node.system import node_command, raise_file_limit
from mesh.errors import MeshError

logger = logging.getLogger("mcp_node")

_LOG_BYTES = 4 * 1024 * 1024
_STOP_WITHIN_S = 40  # longer than workers take to end, and shorter than `mesh down` waits


def main(request: dict[str, Any]) -> int:
    home = Home()
    for name in ("lock", "report"):  # a worker that held the lock would keep the next node out
        if name in request:
            os.set_inheritable(request[name], False)
    raise_file_limit()
    _start_log(home, foreground=request.get("foreground", False))
    try:
        restart = asyncio.run(_serve(home, request))
    except MeshError as error:
        logger.error("%s", error.message)
        if "report" in request:
            os.write(request["report"], json.dumps(error.as_json()).encode())
        return 1
    logger.info("restarting" if restart else "stopped")
    if restart:
        os.environ.pop("MESH_INVITE", None)  # it is for the first start, not for after `mesh leave`
        os.set_inheritable(request["lock"], True)
        os.execv(sys.executable, node_command(request))
    return 0


async def _serve(home: Home, request: dict[str, Any]) -> bool:
    """Serve until asked to stop, and say whether to start again."""
    settings = Settings(Path(home.config), request.get("flags", {}), os.environ)
    async with running_node(home, settings) as control:
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, control.stopping.set)
        # What exists by now lives for good, and scanning it would pause mail for milliseconds.
        gc.freeze()
        status = control.status()
        logger.info("teammesh %s serves %s at %s", __version__, status.device, status.mcp_url)
        if "report" in request:
            os.close(request.pop("report"))
        await control.stopping.wait()
        asyncio.get_running_loop().call_later(_STOP_WITHIN_S, _give_up)
    return control.restart_wanted


def _give_up() -> None:
    """A node that hung while stopping would hold its home for ever. Ending it loses nothing."""
    waits = [line for task in asyncio.all_tasks() for line in map(str, task.get_stack())]
    logger.error("could not stop in %d s, and ends now. It waited in: %s", _STOP_WITHIN_S, waits)
    os._exit(1)


def _start_log(home: Home, *, foreground: bool) -> None:
    Path(home.log).touch(0o600)
    handlers: list[logging.Handler] = [
        RotatingFileHandler(home.log, maxBytes=_LOG_BYTES, backupCount=1, encoding="utf-8")
    ]
    if foreground:
        handlers.append(logging.StreamHandler())
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s", handlers=handlers)
    for package in ("mesh", "mcp_node"):
        logging.getLogger(package).setLevel(
            logging.DEBUG if os.getenv("MESH_DEBUG") else logging.INFO
        )


if __name__ == "__main__":
    sys.exit(main(json.loads(sys.argv[1])))
