"""Finding and opening files under a store, without ever following a link out of it.

A store's own root may be a link, since people move such folders. Nothing below it may.
"""

import json
import os
import stat
import time
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from pydantic_core import from_json

# Side files that name or describe conversations are small; a larger one is not what we expect.
MAX_SIDE_FILE_BYTES = 8 << 20
# Two changes of a folder within one tick of its file system's clock look like one.
CLOCK_TICK_NS = 2_000_000_000


class Listed(NamedTuple):
    name: str
    path: str


class Walker:
    """Lists folders, and lists one again only once it has changed."""

    def __init__(self) -> None:
        self._listings: dict[str, tuple[int, list[Listed], list[Listed]]] = {}

    def walk(self, root: Path, *levels: str) -> list[Listed]:
        """The regular files in the folders at `levels` below `root`. A level is a name or `*`."""
        folders = [os.path.realpath(root)]
        for level in levels:
            folders = [
                path
                for folder in folders
                for name, path in self._list(folder)[0]
                if level in ("*", name)
            ]
        return [file for folder in folders for file in self._list(folder)[1]]

    def _list(self, folder: str) -> tuple[list[Listed], list[Listed]]:
        """Its folders and its files."""
        try:
            changed_ns = os.lstat(folder).st_ctime_ns
            if (known := self._listings.get(folder)) and known[0] == changed_ns:
                return known[1:]
            settled = time.time_ns() - changed_ns > CLOCK_TICK_NS
            with os.scandir(folder) as listing:
                entries = list(listing)
        except OSError:  # the host is not installed, or has just removed the folder
            return [], []
        folders = [Listed(e.name, e.path) for e in entries if e.is_dir(follow_symlinks=False)]
        files = [Listed(e.name, e.path) for e in entries if e.is_file(follow_symlinks=False)]
        if settled:
            self._listings[folder] = changed_ns, folders, files
        return folders, files


def open_regular(path: str) -> BinaryIO:
    """Opens a path that holds no link, as `Walker` gives them. Anything else is an `OSError`."""
    # Without O_NONBLOCK, a named pipe in a file's place would hang the reader.
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode) or os.path.realpath(path) != path:
        os.close(descriptor)
        raise OSError(f"{path} is not a regular file, or lies behind a link")
    return os.fdopen(descriptor, "rb")


def side_file(folder: Path, name: str) -> bytes:
    """A small file beside the conversations. It only adds detail, so a missing one is empty."""
    try:
        with open_regular(os.path.join(os.path.realpath(folder), name)) as file:
            return file.read(MAX_SIDE_FILE_BYTES)
    except OSError:
        return b""


def parse(data: bytes) -> dict[str, Any] | None:
    """The JSON object in `data`, or None if it is anything else."""
    try:
        value = from_json(data)
    except ValueError:
        # The slower parser also takes a BOM, and the half emoji that JavaScript's cuts leave.
        try:
            value = json.loads(data)
        except (ValueError, RecursionError):
            return None
    return value if isinstance(value, dict) else None
