"""The socket on which a Claude Code session takes messages from its children."""

import json
import socket
from collections.abc import Mapping

_TIMEOUT_S = 2


def post(environ: Mapping[str, str], text: str) -> str:
    """Returns what went wrong, if anything. Claude Code never says what became of a message."""
    lines = [
        {"type": "auth", "token": environ.get("CLAUDE_CODE_MESSAGING_TOKEN", "")},
        {"type": "user", "message": {"role": "user", "content": text}},
    ]
    try:
        with socket.socket(socket.AF_UNIX) as inbox:
            inbox.settimeout(_TIMEOUT_S)
            inbox.connect(environ["CLAUDE_CODE_MESSAGING_SOCKET"])
            inbox.sendall("".join(json.dumps(line) + "\n" for line in lines).encode())
    except OSError as error:
        return error.strerror or "timed out"
    return ""
