"""Operations that come back with a question, wait for an admin, or restart the node."""

import sys
import time
from typing import Any

from mcp_node.cli.command import Cli, Json
from mcp_node.cli.output import say
from mesh.errors import MeshError

_RESTART_S = 60
_POLL_S = 0.05

PHRASE = "Recovery phrase"


def converse(cli: Cli, operation: str, *, wait_s: float = 0, **arguments: Any) -> Json:
    """Call `operation` again and again, each time with the answer that it lacked.

    If it then needs an admin's approval, say so and wait up to `wait_s` for that.
    """
    while True:
        try:
            return cli.call(operation, **arguments)
        except MeshError as error:
            if error.code == "confirmation_needed":
                cli.confirm(error.message)
                arguments["confirmed"] = error.message
            elif error.code == "phrase_required":
                arguments["phrase"] = cli.secret(PHRASE)
            elif error.code == "choice_required" and cli.interactive:
                say(error.message, file=sys.stderr)
                flag = str(error.details["choice"])
                arguments[flag] = cli.answer(f"--{flag}")
            elif error.code == "awaiting_approval" and wait_s and "timeout_s" not in arguments:
                cli.progress(f"Waiting for an admin to run: {error.details['command']}")
                arguments["timeout_s"] = wait_s
            else:
                raise


def across_restart(cli: Cli, operation: str, **arguments: Any) -> Json:
    """As `converse`, for a change of identity: return once the node runs with the new one."""
    result = converse(cli, operation, **arguments)
    deadline = time.monotonic() + _RESTART_S
    while time.monotonic() < deadline:
        try:
            if not cli.call("show_key")["retired"]:
                return result
        except MeshError as error:
            if error.code != "no_answer":
                raise
        time.sleep(_POLL_S)
    raise MeshError("not_running", "That is done, but the node did not restart. See `mesh logs`.")
