"""Cursor: the editor and its command-line agent."""

from collections.abc import Mapping
from pathlib import Path

TITLE = "Cursor"
PROGRAM = "cursor-agent"
CLIENT = "cursor"


def folder(environ: Mapping[str, str]) -> Path:
    return Path(environ["HOME"], ".cursor")
