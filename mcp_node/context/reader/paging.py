"""Cuts conversations and files into pages that fit in a tool's result.

Text is masked before it is cut, since half a secret no longer looks like one.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from mcp_node.context.reader.results import File, Message, Page
from mcp_node.hosts.transcripts import Entry, Skip
from mesh.errors import MeshError

# A result may have 45,000 characters of JSON. The rest is left for its other fields.
PAGE_CHARACTERS = 42_000
ITEM_OVERHEAD = 40


class Cursor(NamedTuple):
    place: int
    characters: int | None = None  # where to go on within the item there, if it was cut

    @classmethod
    def parse(cls, text: str) -> "Cursor":
        if not (match := re.fullmatch(r"([0-9]{1,18})(?:\.([0-9]{1,18}))?", text)):
            raise MeshError(
                "invalid_request",
                "`before` must be the value that an earlier page or a search hit gave. "
                "Leave it out to start from the end.",
            )
        return cls(int(match[1]), int(match[2]) if match[2] else None)

    def __str__(self) -> str:
        return str(self.place) if self.characters is None else f"{self.place}.{self.characters}"


def weight(text: str) -> int:
    """The characters that `text` takes in a result."""
    return len(json.encoder.encode_basestring(text)) + ITEM_OVERHEAD


def page_of_messages(
    backwards: Callable[[int | None], Iterator[Entry]],
    mask: Callable[[str], str],
    cursor: Cursor | None,
    limit: int,
) -> Page:
    page, room = Page(), PAGE_CHARACTERS
    skipped: Counter[str] = Counter()
    unsettled: Counter[str] = Counter()  # these belong to the page of the next older message
    characters = cursor.characters if cursor else None
    oldest = 0
    for start, end, item in backwards(cursor.place if cursor else None):
        if isinstance(item, Skip):
            unsettled[item.value] += 1
            continue
        full = len(page.messages) == limit
        text = "" if full else mask(item.text)[:characters]
        size = weight(text)
        if full or (page.messages and size > room):
            page.before = str(Cursor(oldest))
            unsettled.clear()
            break
        if unsettled:
            skipped += unsettled
            unsettled.clear()
        if size > room:
            part = _longest(text, room, from_end=True)
            page.messages.append(Message(item.role, part))
            page.before = str(Cursor(end, len(text) - len(part)))
            break
        page.messages.append(Message(item.role, text))
        room, oldest, characters = room - size, start, None
    page.messages.reverse()
    page.skipped = dict(skipped + unsettled)
    return page


def page_of_files(files: Iterable[File | Skip], cursor: Cursor | None) -> Page:
    """`files` are masked already. They page forwards, as one reads them."""
    page, room = Page(), PAGE_CHARACTERS
    first, offset = (cursor.place, cursor.characters or 0) if cursor else (0, 0)
    for number, file in enumerate(files):
        if number < first:
            continue
        if isinstance(file, Skip):
            page.skipped[file.value] = page.skipped.get(file.value, 0) + 1
            continue
        text, room = file.text[offset:], room - weight(file.path)
        if page.files and weight(text) > room:
            page.before = str(Cursor(number))
            break
        fitting = _longest(text, room, from_end=False)
        page.files.append(File(file.path, fitting))
        if len(fitting) < len(text):
            page.before = str(Cursor(number, offset + len(fitting)))
            break
        room, offset = room - weight(text), 0
    return page


def _longest(text: str, room: int, *, from_end: bool) -> str:
    count = room
    while weight(part := text[-count:] if from_end else text[:count]) > room:
        count = len(part) * room // weight(part)
    return part
