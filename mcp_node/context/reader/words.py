"""Prepares text and queries for SQLite's full-text search.

Its tokenizer takes a run of letters as one word, which in Chinese is a whole sentence. So each
character of such scripts is set apart by a space of no width, and a query for several of them
becomes a phrase.
"""

import re
import unicodedata
from collections.abc import Iterator

from mesh.errors import MeshError

GAP = "\u200b"
UNSPACED = re.compile(
    "["
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Burmese, Khmer
    "\u3040-\u30ff\u3100-\u312f\uff66-\uff9f"  # kana and Bopomofo
    "\u3005\u3400-\u9fff\uf900-\ufaff\U00020000-\U000323af"  # Han
    "\uac00-\ud7af"  # Hangul, whose words carry their particles
    "]+"
)
# The time to make a snippet grows with the passage that it is taken from.
PASSAGE_CHARACTERS = 8000
# Passages overlap by about this much, so that a phrase is whole in one of them.
OVERLAP_CHARACTERS = 200


def separated(text: str) -> str:
    if text.isascii():
        return text
    return UNSPACED.sub(lambda run: GAP.join(["", *run[0], ""]), unicodedata.normalize("NFC", text))


def joined(snippet: str) -> str:
    return " ".join(snippet.replace(GAP, "").split())


def passages(text: str) -> Iterator[str]:
    for start in range(0, max(1, len(text) - OVERLAP_CHARACTERS), PASSAGE_CHARACTERS):
        yield separated(text[start : start + PASSAGE_CHARACTERS + OVERLAP_CHARACTERS])


def expression(query: str) -> str:
    """A search for all words and "quoted phrases" of `query`. Nothing else in it is syntax."""
    terms = [phrase or word for phrase, word in re.findall(r'"([^"]+)"|([^\s"]+)', query)]
    terms = [term.replace("\0", " ") for term in terms if any(map(str.isalnum, term))]
    if not terms:
        raise MeshError("invalid_request", "The query has no letter or digit. Search for words.")
    return " ".join(f'"{separated(term)}"' for term in terms)
