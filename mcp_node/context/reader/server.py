"""The reader process: answers the node's requests, one at a time, until its input ends.

Requests and replies are pickles. Both ends of the pipes are this program.
"""

import pickle
import sys
import traceback
from os import environ
from pathlib import Path

from mcp_node.context.reader.library import Library
from mesh.errors import MeshError

LENGTH_BYTES = 4


def serve(home: Path) -> None:
    library = Library(home, environ)
    requests, replies = sys.stdin.buffer, sys.stdout.buffer
    while True:
        try:
            name, arguments = pickle.load(requests)
        except EOFError:
            return
        reply: tuple[str | None, object]
        try:
            reply = None, getattr(library, name)(*arguments)
        except MeshError as error:
            reply = error.code, error.message
        except Exception:
            traceback.print_exc()
            reply = "internal_error", "Reading failed unexpectedly. `mesh logs` has the details."
        data = pickle.dumps(reply)
        replies.write(len(data).to_bytes(LENGTH_BYTES) + data)
        replies.flush()


if __name__ == "__main__":
    serve(Path(sys.argv[1]))
