"""Small versioned JSON files beside the database, so that they outlive damage to it."""

from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from mesh.errors import MeshError
from mesh.files import write_private

FORMAT_VERSION = 1


class Stored(BaseModel):
    model_config = ConfigDict(
        frozen=True, defer_build=True, ser_json_bytes="hex", val_json_bytes="hex"
    )

    version: int = FORMAT_VERSION


Content = TypeVar("Content", bound=Stored)


def decode(data: bytes, shape: type[Content], source: Path) -> Content:
    """Raises `ValueError` if `data` is damaged, and `newer_format` if it is not ours to judge."""
    try:
        version = Stored.model_validate_json(data).version
        if version <= FORMAT_VERSION:
            return shape.model_validate_json(data)
    except ValidationError:
        # Its message would quote the file, secrets included.
        raise ValueError(f"{source} is damaged") from None
    raise MeshError(
        "newer_format",
        f"{source} was written by a newer teammesh (format {version}). Upgrade to use it.",
    )


def load(path: Path, shape: type[Content]) -> Content | None:
    """None if there is no such file. Otherwise as `decode`."""
    try:
        return decode(path.read_bytes(), shape, path)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise MeshError("storage_unavailable", f"Cannot read {path}: {error.strerror}.") from error


def save(path: Path, content: Stored) -> None:
    write_private(path, content.model_dump_json(indent=1).encode())
