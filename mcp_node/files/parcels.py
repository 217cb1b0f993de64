"""A parcel is the files of one message, end to end, and the list that tells them apart."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Self

from pydantic import BaseModel, Field, model_validator

from mcp_node.hosts.transcripts.files import open_regular
from mcp_node.mail.letters import MessageId
from mcp_node.validation import TeamName
from mcp_node.wire import Wire
from mesh.errors import MeshError
from mesh.system import flush_to_disk

MAX_FILE_BYTES = 25 * 1024 * 1024
MAX_PARCEL_BYTES = 4 * MAX_FILE_BYTES
MAX_FILES = 50
# A message that is sent during a transfer waits for one piece at most.
PIECE_BYTES = 128 * 1024


class Item(BaseModel):
    name: str = Field(min_length=1, max_length=255)
    size: int = Field(ge=0, le=MAX_FILE_BYTES)


class Manifest(BaseModel):
    team: TeamName
    items: list[Item] = Field(min_length=1, max_length=MAX_FILES)
    sha256: str = Field(max_length=64)

    @property
    def size(self) -> int:
        return sum(item.size for item in self.items)

    @model_validator(mode="after")
    def _within_limit(self) -> Self:
        if self.size > MAX_PARCEL_BYTES:
            raise ValueError("the parcel is too large")
        return self


class Piece(Wire):
    """One with no data only asks how much the recipient has."""

    message_id: MessageId
    manifest: Manifest
    offset: int = Field(ge=0)
    data: bytes = Field(max_length=PIECE_BYTES)


def chosen_files(paths: Iterable[str], cwd: Path, project: Path, home: Path) -> list[Path]:
    """The files at `paths`, each of which must be the project's own once links are followed."""
    files = []
    for path in paths:
        file = Path(os.path.realpath(cwd / os.path.expanduser(path)))
        if not file.is_relative_to(project) or file.is_relative_to(home):
            raise MeshError(
                "not_allowed",
                f"{path!r} leads outside your project, {project}. Nothing was sent. "
                "Only the project's own files can be sent.",
            )
        if not os.path.isfile(file):
            advice = "Pack it into one file first" if os.path.isdir(file) else "Check the path"
            raise MeshError(
                "invalid_request", f"{path!r} is not a file. Nothing was sent. {advice}."
            )
        files.append(file)
    return list(dict.fromkeys(files))


def pack(files: list[Path], team: str, parcel: Path) -> Manifest:
    """Copy the files as they are now, so that later edits do not change what arrives."""
    items, digest = [], hashlib.sha256()
    with parcel.open("wb") as copy:
        for file in files:
            data = _content(file)
            if copy.tell() + len(data) > MAX_PARCEL_BYTES:
                raise MeshError(
                    "too_large",
                    f"Together the files are over {MAX_PARCEL_BYTES >> 20} MB. Nothing was sent. "
                    "Send them in several messages.",
                )
            copy.write(data)
            digest.update(data)
            items.append(Item(name=os.fsencode(file.name).decode(errors="replace"), size=len(data)))
        copy.flush()
        flush_to_disk(copy.fileno())
    return Manifest(team=team, items=items, sha256=digest.hexdigest())


def _content(file: Path) -> bytes:
    try:
        with open_regular(str(file)) as source:
            data = source.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise MeshError(
            "invalid_request", f"{file} cannot be read: {error.strerror}. Nothing was sent."
        ) from error
    if len(data) > MAX_FILE_BYTES:
        raise MeshError(
            "too_large",
            f"{file.name} is over {MAX_FILE_BYTES >> 20} MB. Nothing was sent. "
            "Compress it, split it, or share it through git.",
        )
    return data
