"""The indexer process: brings the search index up to date with idle CPU time, then exits."""

import os
import sys
from pathlib import Path

from mcp_node.context.reader.library import Library

if __name__ == "__main__":
    os.nice(19)
    Library(Path(sys.argv[1]), os.environ).index_everything()
