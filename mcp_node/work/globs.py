"""Whether two patterns can match the same path, decided without looking at any file.

A pattern is a sequence of parts, in which a star stands for any run of parts. That is so at two
levels: a path is segments and `**`, and a segment is characters and `*`. `_meet` serves both.

The answer may be a needless yes, and is never a wrong no. Letter case is ignored, since a
teammate's disk may ignore it. `[id]` is both a character class and the folder of that very name.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from itertools import groupby
from typing import Self, TypeVar


class _Wild(Enum):
    STAR = "any run of parts"
    ONE = "any one character"


Part = TypeVar("Part")
Character = str | frozenset[str] | _Wild

_TOKEN = re.compile(r"\[[!^]?+\]?+(?:\[:\w+:\]|[^\]])*+\]|\*+|.", re.DOTALL)
_PLAIN_CLASS = re.compile(r"\[(?:\w-\w|[\w.])+\]", re.ASCII)


@dataclass(frozen=True)
class Segment:
    characters: tuple[Character, ...]
    spelling: str

    @classmethod
    def pattern(cls, text: str) -> Self:
        return cls(tuple(map(_character, _TOKEN.findall(text))), _lower(text))

    @classmethod
    def literal(cls, text: str) -> Self:
        return cls(tuple(_lower(text)), _lower(text))

    @property
    def is_literal(self) -> bool:
        return all(isinstance(character, str) for character in self.characters)

    def meets(self, other: "Segment") -> bool:
        if self.spelling == other.spelling:
            return True
        return any(
            _meet(mine, theirs, _characters_meet)
            for mine in self._readings()
            for theirs in other._readings()
        )

    def _readings(self) -> Iterator[Sequence[Character]]:
        yield self.characters
        if "[" in self.spelling:
            yield [_character(character) for character in self.spelling]


@dataclass(frozen=True)
class Glob:
    segments: tuple[Segment | _Wild, ...]

    @classmethod
    def pattern(cls, text: str) -> Self:
        return cls(tuple(_Wild.STAR if s == "**" else Segment.pattern(s) for s in text.split("/")))

    @classmethod
    def literal(cls, path: str) -> Self:
        return cls(tuple(map(Segment.literal, path.split("/"))))

    @classmethod
    def name(cls, text: str) -> Self:
        """Text in which only `*` is special."""
        characters = tuple(_Wild.STAR if c == "*" else c for c in _lower(text))
        return cls((Segment(characters, _lower(text).replace("[", "\0")),))

    def overlaps(self, other: "Glob") -> bool:
        if not (self._start.startswith(other._start) or other._start.startswith(self._start)):
            return False  # most pairs part here, at little cost
        return (
            _meet(self.segments, other.segments, _segments_meet)
            or self._is_folder_of(other)
            or other._is_folder_of(self)
        )

    @cached_property
    def search_cost(self) -> int:
        """How many characters lie between two stars. An overlap check is linear in this."""
        cost = sum(len(s.spelling) for s in _between(self.segments) if isinstance(s, Segment))
        return cost + sum(
            len(_between(s.characters)) for s in self.segments if isinstance(s, Segment)
        )

    @cached_property
    def _start(self) -> str:
        """What every match starts with."""
        text = "/".join(s.spelling if isinstance(s, Segment) else "*" for s in self.segments)
        return re.split(r"/?[*?\[]", text, maxsplit=1)[0]

    def _is_folder_of(self, other: "Glob") -> bool:
        # `v1.2` looks like a file until somebody asks for `v1.2/notes.md`.
        return other.segments[: len(self.segments)] == self.segments and all(
            isinstance(segment, Segment) and segment.is_literal for segment in self.segments
        )


def _meet(a: Sequence[Part], b: Sequence[Part], agree: Callable[[Part, Part], bool]) -> bool:
    """Whether one sequence matches both `a` and `b`, given whether two parts can be the same."""
    if _Wild.STAR not in a:
        a, b = b, a
    if _Wild.STAR not in a:
        return len(a) == len(b) and all(map(agree, a, b))

    head, *middle, tail = _runs(a)
    if _Wild.STAR in b:
        # Whatever lies in the middle of one fits into a star of the other.
        other_head, *_, other_tail = _runs(b)
        return all(map(agree, head, other_head)) and all(map(agree, tail[::-1], other_tail[::-1]))

    start, end = len(head), len(b) - len(tail)
    if start > end or not all(map(agree, head, b)) or not all(map(agree, tail, b[end:])):
        return False
    for run in middle:
        # The earliest place for a run leaves the most room for the rest, so none is tried twice.
        while start + len(run) <= end and not all(map(agree, run, b[start : start + len(run)])):
            start += 1
        start += len(run)
    return start <= end


def _runs(parts: Sequence[Part]) -> list[list[Part]]:
    """The parts before the first star, between each two, and after the last."""
    runs: list[list[Part]] = [[]]
    for is_star, group in groupby(parts, lambda part: part is _Wild.STAR):
        if is_star:
            runs.append([])
        else:
            runs[-1].extend(group)
    return runs


def _between(parts: Sequence[Part]) -> list[Part]:
    return [part for run in _runs(parts)[1:-1] for part in run]


def _segments_meet(a: Segment | _Wild, b: Segment | _Wild) -> bool:
    return isinstance(a, _Wild) or isinstance(b, _Wild) or a.meets(b)


def _characters_meet(a: Character, b: Character) -> bool:
    return a == b or isinstance(a, _Wild) or isinstance(b, _Wild) or not set(a).isdisjoint(b)


def _character(token: str) -> Character:
    if token[0] == "*":
        return _Wild.STAR
    if len(token) == 1:
        return _Wild.ONE if token == "?" else _lower(token)
    if not _PLAIN_CLASS.fullmatch(token):
        return _Wild.ONE
    return frozenset(
        chr(code).lower()
        for first, last in re.findall(r"(.)(?:-(.))?", token[1:-1])
        for code in range(ord(first), ord(last or first) + 1)
    )


def _lower(text: str) -> str:
    # One character for each, or `?` would lose count.
    return "".join(character.lower()[0] for character in text)
