"""Finding and opening files under a store, without ever following a link out of it.

A store's own root may be a link, since people move such folders. Nothing below it may.
"""

import json
import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

# Side files that name or describe conversations are small; a larger one is not what we expect.
MAX_SIDE_FILE_BYTES = 8 << 20


def walk(root: Path, *levels: str) -> Iterator[os.DirEntry[str]]:
    """The regular files in the folders at `levels` below `root`. A level is a name or `*`."""
    folders = [os.path.realpath(root)]
    for level in levels:
        folders = [
            entry.path
            for folder in folders
            for entry in _entries(folder)
            if level in ("*", entry.name) and entry.is_dir(follow_symlinks=False)
        ]
    for folder in folders:
        for entry in _entries(folder):
            if entry.is_file(follow_symlinks=False):
                yield entry


def open_regular(path: str) -> BinaryIO:
    """Opens a path that holds no link, as `walk` gives them. Anything else is an `OSError`."""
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


def parse(data: bytes | str) -> dict[str, Any] | None:
    """The JSON object in `data`, or None if it is anything else."""
    try:
        value = json.loads(data)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return list(entries)
    except OSError:  # the host is not installed, or has just removed the folder
        return []
