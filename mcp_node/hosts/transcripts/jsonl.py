"""The common case: one file a conversation, one JSON record a line, only ever appended to."""

import os
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from mcp_node.hosts.transcripts import Entry, Skip, Stored, Transcripts, Turn, first_request
from mcp_node.hosts.transcripts.files import parse
from mcp_node.hosts.transcripts.lines import lines_backward, lines_forward

Record = dict[str, Any]

# How far into a file to look for its folder and its first request.
HEAD_LINES = 500


class JsonLines(Transcripts):
    append_only = True

    @abstractmethod
    def files(self) -> Iterable[tuple[str, os.DirEntry[str]]]:
        """Each conversation's id and file."""

    @abstractmethod
    def decode(self, record: Record) -> Turn | Skip | None:
        """What was said in a record. None is bookkeeping that is known to hold nothing."""

    def scan(self) -> Iterator[Stored]:
        for session_id, file in self.files():
            try:
                status = file.stat(follow_symlinks=False)
            except FileNotFoundError:
                continue
            yield Stored(self.host, session_id, file.path, status.st_mtime_ns, status.st_size)

    def refresh(self, stored: Stored) -> Stored | None:
        try:
            status = os.lstat(stored.path)
        except OSError:
            return None
        return Stored(self.host, stored.id, stored.path, status.st_mtime_ns, status.st_size)

    def backwards(self, stored: Stored, before: int | None = None) -> Iterator[Entry]:
        for position, line in lines_backward(stored.path, before):
            record = record_of(line)
            item = self.decode(record) if isinstance(record, dict) else record
            if item is not None:
                yield Entry(position, position + len(line or b""), item)

    def opening(self, stored: Stored) -> str:
        return first_request(map(self.decode, self.head(stored)))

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


def block_texts(content: object) -> Iterator[str]:
    """The text in a message of typed blocks, with a placeholder for each attachment."""
    for block in content if isinstance(content, list) else [content]:
        match block:
            case str(text) | {"type": "text" | "Text", "text": str(text)}:
                yield text
            case {"type": "image" | "local_image" | "image_url"}:
                yield "[image]"
            case {"type": "document" | "video_url" | "audio_url"}:
                yield "[file]"
