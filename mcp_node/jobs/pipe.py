"""A worker's MCP server, as its host sees it: `python -I -S pipe.py SOCKET`.

It joins standard input and output to the job's own socket, and ends when either side does. Unlike
`mesh mcp`, it knows of no node, so it can neither find one nor start one.
"""

import _socket
import _thread
import os
import sys


def pump(source: int, sink: int) -> None:
    try:
        while chunk := os.read(source, 65536):
            while chunk:
                chunk = chunk[os.write(sink, chunk) :]
    finally:
        os._exit(0)


if __name__ == "__main__":
    # The modules behind `socket` and `threading` load in a third of the time, and the job waits.
    connection = _socket.socket(_socket.AF_UNIX)
    connection.connect(sys.argv[1])
    _thread.start_new_thread(pump, (0, connection.fileno()))
    pump(connection.fileno(), 1)
