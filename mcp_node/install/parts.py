"""The kinds of thing that we put in a host's files. Each can be added twice, and taken out again.

A host's `wiring` facet has `parts(target) -> list[Part]`. It may also have `AFTERWARDS`, which is
said after an install, and `check(target)`, which yields further findings for `mesh doctor`.
"""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mcp_node.hosts import NAMES
from mcp_node.install.documents import Document, JsonDocument, Keys, TomlDocument
from mcp_node.install.target import IF_INSTALLED

MARK = "Written by `mesh install`"

# Other servers for this job have tools of the same names, and a model would mix them up.
_OLDER_SERVERS = re.compile(
    r"agent[-_](teams|bus|collab)|chat[-_]across|\b(xats|hcom)\b", re.IGNORECASE
)


@dataclass
class Part:
    """Text in, text out. A file that is missing is empty, and one that is left empty is removed."""

    path: Path

    def add(self, text: str) -> str:
        raise NotImplementedError

    def take_out(self, text: str) -> str:
        raise NotImplementedError


@dataclass
class OwnFile(Part):
    """A whole file, which says `MARK` in a comment."""

    content: str

    def add(self, text: str) -> str:
        if text and MARK not in text:
            raise ValueError("it is not ours, and ours needs its name")
        return self.content

    def take_out(self, text: str) -> str:
        return "" if MARK in text else text


@dataclass
class Section(Part):
    """Some lines of a Markdown file."""

    content: str

    _START, _END = "<!-- teammesh -->", "<!-- /teammesh -->"

    def add(self, text: str) -> str:
        section = f"{self._START}\n{self.content}{self._END}"
        if found := self._find(text):
            return text[: found.start(1)] + section + text[found.end(1) :]
        gap = "" if not text else "\n" if text.endswith("\n") else "\n\n"
        return f"{text}{gap}{section}\n"

    def take_out(self, text: str) -> str:
        found = self._find(text)
        return text[: found.start()] + text[found.end() :] if found else text

    def _find(self, text: str) -> re.Match[str] | None:
        if text.count(self._START) != text.count(self._END):
            raise ValueError(f"it has only one of {self._START} and {self._END}")
        return re.search(rf"\n?({self._START}.*?{self._END})\n?", text, re.DOTALL)


@dataclass
class Keyed(Part):
    """Something under `keys` in a JSON or TOML file."""

    keys: Keys

    def add(self, text: str) -> str:
        document = self.document(text)
        before = document.text
        self._add(document)
        document.value()
        return text if document.text == before else document.text

    def take_out(self, text: str) -> str:
        document = self.document(text)
        before = document.text
        self._take_out(document)
        if document.text == before:
            return text
        document.prune(self.keys)
        return "" if "".join(document.text.split()) in ("", "{}") else document.text

    def document(self, text: str) -> Document:
        return TomlDocument(text) if self.path.suffix == ".toml" else JsonDocument(text)

    def _add(self, document: Document) -> None:
        raise NotImplementedError

    def _take_out(self, document: Document) -> None:
        raise NotImplementedError


@dataclass
class Server(Keyed):
    """Our entry among a host's MCP servers. What its user has added to it stays."""

    entry: dict[str, Any]

    def older_servers(self, text: str) -> list[str]:
        servers = self._servers(self.document(text))
        servers.pop(str(self.keys[-1]), None)
        return [name for name, entry in servers.items() if _OLDER_SERVERS.search(f"{name} {entry}")]

    def _servers(self, document: Document) -> dict[str, Any]:
        return document.get(self.keys[:-1], dict) or {}

    def _add(self, document: Document) -> None:
        entry, current = dict(self.entry), document.get(self.keys, dict)
        if current and not _is_our_server(current):
            raise ValueError("it has another MCP server called `mesh`, which needs a new name")
        if current:
            options = _words(current)[2:]
            key = "command" if isinstance(entry["command"], list) else "args"
            entry[key] = [*entry[key], *options]
        document.set(self.keys, entry)
        # The hooks follow the home of this install, so the server must not keep an earlier one.
        for table in ("env", "environment"):
            if table not in entry and document.get([*self.keys, table, "MESH_HOME"]):
                document.remove([*self.keys, table, "MESH_HOME"])

    def _take_out(self, document: Document) -> None:
        if _is_our_server(document.get(self.keys, dict) or {}):
            document.remove(self.keys)


def _words(server: dict[str, Any]) -> list[Any]:
    command, arguments = server.get("command"), server.get("args")
    words = command if isinstance(command, list) else [command]
    return words + arguments if isinstance(arguments, list) else words


def _is_our_server(server: dict[str, Any]) -> bool:
    words = _words(server)
    return words[1:2] == ["mcp"] and Path(str(words[0])).name == "mesh"


@dataclass
class SharedServer(Server):
    """An entry in a file that the host rewrites as it runs, so its own commands make the change."""

    adder: list[str]
    """Takes the entry as JSON."""
    remover: list[str]


@dataclass
class Defaults(Keyed):
    """Members of a table. Where the user has set one, theirs stands."""

    members: dict[str, Any]

    def _add(self, document: Document) -> None:
        current = document.get(self.keys, dict) or {}
        if missing := {key: value for key, value in self.members.items() if key not in current}:
            document.set(self.keys, missing)

    def _take_out(self, document: Document) -> None:
        for key, value in (document.get(self.keys, dict) or {}).items():
            if key in self.members and self.members[key] == value:
                document.remove([*self.keys, key])


class Settings(Defaults):
    """Settings that a user might choose too, so that they are no sign of an install."""


@dataclass
class Items(Keyed):
    """Items of a list. A hook of ours with another path or other options is replaced in place."""

    items: list[Any]

    def _add(self, document: Document) -> None:
        current = document.get(self.keys, list)
        if current is None:
            document.set(self.keys, self.items)
            return
        stale = [
            n for n, item in enumerate(current) if _is_our_hook(item) and item not in self.items
        ]
        end = len(current)
        for item in self.items:
            if item not in current:
                position = stale.pop(0) if stale else end
                document.put([*self.keys, position], item)
                end = max(end, position + 1)
        for position in reversed(stale):
            document.remove([*self.keys, position])

    def _take_out(self, document: Document) -> None:
        for position, item in reversed(list(enumerate(document.get(self.keys, list) or []))):
            if item in self.items or _is_our_hook(item):
                document.remove([*self.keys, position])


def _is_our_hook(item: Any) -> bool:
    if not isinstance(item, dict):
        return False
    # A group to which the user has added a hook of their own is theirs.
    if isinstance(group := item.get("hooks"), list):
        return bool(group) and all(map(_is_our_hook, group))
    # So is a command that does anything else besides.
    try:
        words = shlex.split(str(item.get("command")).removeprefix(IF_INSTALLED))
    except ValueError:
        return False
    match words:
        case ["env", _, program, "hook", host, *options] | [program, "hook", host, *options]:
            return Path(program).name == "mesh" and host in NAMES and options in ([], ["--project"])
    return False
