"""The common case: one file a conversation, one JSON record a line, only ever appended to."""

import os
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from mcp_node.hosts.transcripts import Entry, Skip, Stored, Transcripts, Turn, first_request
from mcp_node.hosts.transcripts.files import Listed, Walker, parse
from mcp_node.hosts.transcripts.lines import COMPRESSED_SUFFIX, lines_backward, lines_forward

Record = dict[str, Any]

# How far into a file to look for its folder and its first request.
HEAD_LINES = 500
PLACEHOLDERS = {
    **dict.fromkeys(("image", "local_image", "image_url"), "[image]"),
    **dict.fromkeys(("document", "video_url", "audio_url"), "[file]"),
}


class Malformed(Exception):
    """A record is of a kind that holds text, but has none where it should be."""


class JsonLines(Transcripts):
    append_only = True

    def __init__(self, environment: Mapping[str, str]) -> None:
        super().__init__(environment)
        self._walk = Walker().walk
        self._files: list[Listed] = []
        self._known: list[Stored] = []

    @abstractmethod
    def files(self) -> list[Listed]:
        """The files in the folders where the host keeps conversations."""

    @abstractmethod
    def session_id(self, file: Listed) -> str | None:
        """The id of the conversation in a file, or None if it is another kind of file."""

    @abstractmethod
    def decode(self, record: Record) -> Turn | Skip | None:
        """What was said in a record. None is bookkeeping that is known to hold nothing."""

    def scan(self) -> list[Stored]:
        if (files := self.files()) != self._files:
            # Where a file exists both plain and compressed, the plain one is being written.
            paths = {file.path for file in files}
            self._files, self._known = (
                files,
                [
                    Stored(self.host, session_id, file.path, 0, 0)
                    for file in files
                    if not (
                        file.path.endswith(COMPRESSED_SUFFIX)
                        and file.path.removesuffix(COMPRESSED_SUFFIX) in paths
                    )
                    and (session_id := self.session_id(file))
                ],
            )
        current = list(map(self.refresh, self._known))
        if None in current:
            self._files = []
        self._known = list(filter(None, current))
        return self._known

    def refresh(self, stored: Stored) -> Stored | None:
        try:
            status = os.lstat(stored.path)
        except OSError:
            return None
        if status.st_mtime_ns == stored.modified_ns and status.st_size == stored.size:
            return stored
        return stored._replace(modified_ns=status.st_mtime_ns, size=status.st_size)

    def backwards(self, stored: Stored, before: int | None = None) -> Iterator[Entry]:
        for position, line in lines_backward(stored.path, before):
            if item := self.item(record_of(line)):
                yield Entry(position, position + len(line or b""), item)

    def opening(self, stored: Stored) -> str:
        return first_request(map(self.item, self.head(stored)))

    def item(self, record: Record | Skip | None) -> Turn | Skip | None:
        try:
            return self.decode(record) if isinstance(record, dict) else record
        except Malformed:
            return Skip.BROKEN

    def head(self, stored: Stored) -> Iterator[Record]:
        """The first records of a file."""
        for _, line in islice(lines_forward(stored.path), HEAD_LINES):
            if isinstance(record := record_of(line), dict):
                yield record


def record_of(line: bytes | None) -> Record | Skip | None:
    """The record on a line, why there is none, or None for a blank line."""
    if line is None:
        return Skip.TOO_LARGE
    if (record := parse(line)) is not None:
        return record
    if line.isspace():
        return None
    return Skip.BROKEN if line.endswith(b"\n") else Skip.UNFINISHED


def block_texts(content: object) -> list[str]:
    """The text in a message of typed blocks, with a placeholder for each attachment."""
    if isinstance(content, str):
        return [content]
    if not isinstance(content, list):
        raise Malformed
    texts = []
    for block in content:
        kind = block.get("type") if isinstance(block, dict) else None
        if kind in ("text", "Text") and isinstance(text := block.get("text"), str):
            texts.append(text)
        elif kind in ("text", "Text") or not isinstance(kind, str):
            raise Malformed
        elif kind in PLACEHOLDERS:
            texts.append(PLACEHOLDERS[kind])
    return texts
