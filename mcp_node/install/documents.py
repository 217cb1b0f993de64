"""Config files that are edited in place, so that their comments and layout survive."""

import difflib
import json
import re
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import tomlkit

Keys = Sequence[str | int]

_STRING = r'"(?:[^"\\]|\\.)*+"'
_COMMENT = re.compile(rf"({_STRING})|//[^\n]*|/\*.*?\*/", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"({_STRING}|[\[{{]\s*,)|,(?=\s*[]}}])")
_SEPARATORS = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()


class Document:
    """Text with a structure. Whatever cannot be read or edited raises ValueError."""

    def __init__(self, text: str) -> None:
        self.text = text

    def value(self) -> Any:
        raise NotImplementedError

    def put(self, keys: Keys, value: Any) -> None:
        """Set a member of a table that exists, or the item of a list, up to one past its end."""
        raise NotImplementedError

    def remove(self, keys: Keys) -> None:
        raise NotImplementedError

    def get(self, keys: Keys, kind: type = object) -> Any:
        """The value under `keys`, which must be a `kind`, or None if there is none."""
        found = self.value()
        for depth, key in enumerate(keys):
            _expect(found, dict, keys[:depth])
            if (found := found.get(key)) is None:
                return None
        _expect(found, kind, keys)
        return found

    def set(self, keys: Keys, value: Any) -> None:
        """Make `keys` hold `value`, changing as little as possible."""
        current = self.get(keys)
        if isinstance(current, dict) and isinstance(value, dict):
            for key, inner in value.items():
                if current.get(key) != inner:
                    self.set([*keys, key], inner)
        elif current is None and self.get(keys[:-1]) is None:
            self.set(keys[:-1], {keys[-1]: value})
        elif current != value:
            self.put(keys, value)

    def prune(self, keys: Keys) -> None:
        """Remove the list or table at `keys`, and those around it, if nothing is left in them."""
        for depth in range(len(keys), 0, -1):
            if self.get(keys[:depth]) in ({}, []):
                self.remove(keys[:depth])


def _expect(value: object, kind: type, keys: Keys) -> None:
    if not isinstance(value, kind):
        place = f"`{'.'.join(map(str, keys))}`" if keys else "the whole"
        raise ValueError(f"{place} should be {'a list' if kind is list else 'a table of keys'}")


class _Member(NamedTuple):
    key: str | int
    start: int
    value_start: int
    end: int


class JsonDocument(Document):
    """JSON, with the comments and trailing commas that most hosts allow.

    Blanking those gives strict JSON in which everything has kept its offset. So the standard
    decoder does all the parsing, and an edit is a splice at the offsets that it reports.
    """

    def __init__(self, text: str) -> None:
        super().__init__(text if _blanked(_COMMENT, text).strip() else f"{text}\n{{}}\n".lstrip())

    def value(self) -> Any:
        return json.loads(self._strict())

    def put(self, keys: Keys, value: Any) -> None:
        opening, members, closing = self._container(keys[:-1])
        if same := [member for member in members if member.key == keys[-1]]:
            written = self._written(value, self._indent_at(same[-1].start))
            self._splice(same[-1].value_start, same[-1].end, written)
            return
        label = f"{json.dumps(keys[-1])}: " if isinstance(keys[-1], str) else ""
        inside = self.text[opening:closing]
        end = opening + len(inside.rstrip())
        comma = self._comma_after(members[-1]) if members else None
        tail = "," if comma else ""
        if members and "\n" not in inside:
            self._splice(end, end, f" {label}{json.dumps(value, ensure_ascii=False)}{tail}")
        else:
            outer = self._indent_at(opening)
            indent = self._indent_at(members[-1].start) if members else outer + self._step()
            tail += "" if "\n" in self.text[end:closing] else f"\n{outer}"
            self._splice(end, end, f"\n{indent}{label}{self._written(value, indent)}{tail}")
        if members and not comma:
            self._splice(members[-1].end, members[-1].end, ",")

    def remove(self, keys: Keys) -> None:
        _, members, _ = self._container(keys[:-1])
        member = [member for member in members if member.key == keys[-1]][-1]
        comma = self._comma_after(member)
        if comma:
            self._splice(comma, comma + 1, "")
        start = len(self.text[: member.start].rstrip())
        # After a line comment, the line break must stay unless another follows.
        if "//" in self.text[:start].rpartition("\n")[2] and self.text[member.end] != "\n":
            start = member.start
        inside = _COMMENT.finditer(self.text, member.start, member.end)
        self._splice(start, member.end, "".join(f" {c[0]}\n" for c in inside if not c[1]))
        if not comma and len(members) > 1 and (comma := self._comma_after(members[-2])):
            self._splice(comma, comma + 1, "")

    def _strict(self) -> str:
        return _blanked(_TRAILING_COMMA, _blanked(_COMMENT, self.text))

    def _container(self, keys: Keys) -> tuple[int, list[_Member], int]:
        """Where the list or table at `keys` opens, its members, and where it closes."""
        strict = self._strict()
        opening = _skip(strict, 0)
        for key in keys:
            opening = [m for m in _members(strict, opening) if m.key == key][-1].value_start
        members = _members(strict, opening)
        return opening, members, _skip(strict, members[-1].end if members else opening + 1)

    def _comma_after(self, member: _Member) -> int | None:
        rest = _blanked(_COMMENT, self.text)[member.end :].lstrip()
        return len(self.text) - len(rest) if rest.startswith(",") else None

    def _indent_at(self, offset: int) -> str:
        line = self.text[self.text.rfind("\n", 0, offset) + 1 : offset]
        return line[: len(line) - len(line.lstrip())]

    def _step(self) -> str:
        first = re.search(r'^[ \t]+(?=")', self.text, re.MULTILINE)
        return first[0] if first else "  "

    def _written(self, value: Any, indent: str) -> str:
        text = json.dumps(value, indent=self._step(), ensure_ascii=False)
        return text.replace("\n", f"\n{indent}")

    def _splice(self, start: int, end: int, text: str) -> None:
        self.text = self.text[:start] + text + self.text[end:]


def _blanked(pattern: re.Pattern[str], text: str) -> str:
    return pattern.sub(lambda found: found[1] or re.sub(r"[^\n]", " ", found[0]), text)


def _skip(strict: str, offset: int) -> int:
    separators = _SEPARATORS.match(strict, offset)
    assert separators
    return separators.end()


def _members(strict: str, opening: int) -> list[_Member]:
    members: list[_Member] = []
    end = opening + 1
    while strict[start := _skip(strict, end)] not in "]}":
        key, value_start = len(members), start
        if strict[opening] == "{":
            key, end = _DECODER.raw_decode(strict, start)
            value_start = _skip(strict, end)
        _, end = _DECODER.raw_decode(strict, value_start)
        members.append(_Member(key, start, value_start, end))
    return members


class TomlDocument(Document):
    """tomlkit can misplace keys that it was not asked to touch, so each edit is read back."""

    def value(self) -> Any:
        return tomllib.loads(self.text)

    def put(self, keys: Keys, value: Any) -> None:
        wanted, edited = self.value(), tomlkit.parse(self.text)
        for root in (wanted, edited):
            parent = _at(root, keys[:-1])
            if keys[-1] == len(parent):
                parent.append(value)
            else:
                parent[keys[-1]] = value
        # Beside dotted keys it goes wrong, and there a new table can go at the end.
        for key in reversed(keys):
            value = {str(key): value}
        self._become(wanted, edited.as_string(), f"{self.text}\n{tomlkit.dumps(value)}")

    def remove(self, keys: Keys) -> None:
        wanted, edited = self.value(), tomlkit.parse(self.text)
        for root in (wanted, edited):
            del _at(root, keys[:-1])[keys[-1]]
        # It takes the comments after a table with it, and those are about what follows.
        compared = difflib.ndiff(self.text.splitlines(True), edited.as_string().splitlines(True))
        kept = (line[2:] for line in compared if line[0] in " +" or re.match(r"- \s*#", line))
        self._become(wanted, "".join(kept))

    def _become(self, wanted: Any, *candidates: str) -> None:
        for text in candidates:
            with suppress(tomllib.TOMLDecodeError):
                if _filled(tomllib.loads(text)) == _filled(wanted):
                    self.text = text
                    return
        raise ValueError("its layout cannot be edited safely; give each table a [header]")


def _at(root: Any, keys: Keys) -> Any:
    for key in keys:
        root = root[key]
    return root


def _filled(value: Any) -> Any:
    """Without what is empty: a table that has no header of its own goes with its last member."""
    if not isinstance(value, dict):
        return value
    members = {key: _filled(inner) for key, inner in value.items()}
    return {key: inner for key, inner in members.items() if inner not in ({}, [])}
