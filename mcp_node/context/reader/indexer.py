"""The indexer process: brings the search index up to date with idle CPU time, then exits."""

import os
import sqlite3
import sys
from pathlib import Path

from mcp_node.context.reader.library import Library

if __name__ == "__main__":
    os.nice(19)
    try:
        Library(Path(sys.argv[1]), os.environ).index_everything()
    except (sqlite3.Error, OSError) as error:
        sys.exit(f"The search index could not be brought up to date: {error}")
