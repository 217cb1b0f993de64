"""Small files that must never be seen half written."""

import os
import tempfile
from pathlib import Path

from mesh.errors import MeshError
from mesh.system import flush_to_disk


def write_private(path: Path, content: bytes) -> None:
    """Replace a file, readable by its owner alone. A crash leaves the old one or the new one."""
    try:
        descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
        try:
            with open(descriptor, "wb") as file:
                file.write(content)
                file.flush()
                flush_to_disk(descriptor)
            os.replace(temporary, path)
        finally:
            Path(temporary).unlink(missing_ok=True)
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            flush_to_disk(folder)
        finally:
            os.close(folder)
    except OSError as error:
        raise MeshError(
            "storage_unavailable",
            f"Cannot write {path}: {error.strerror}. Free some disk space or check the folder, "
            "then try again.",
        ) from error
