"""Cursor's conversations: `~/.cursor/projects/<slug>/agent-transcripts/<id>/<id>.jsonl`."""

import os
import re
from pathlib import Path

from mcp_node.hosts.transcripts import Heading, Skip, Stored, Turn, said
from mcp_node.hosts.transcripts.files import Listed
from mcp_node.hosts.transcripts.jsonl import JsonLines, Record, block_texts


class CursorTranscripts(JsonLines):
    host = "cursor"
    instruction_patterns = ("AGENTS.md", ".cursorrules", ".cursor/rules/**/*.mdc")

    def files(self) -> list[Listed]:
        return self._walk(self._root / "projects", "*", "agent-transcripts", "*")

    def session_id(self, file: Listed) -> str | None:
        return file.name.removesuffix(".jsonl") if file.name.endswith(".jsonl") else None

    def decode(self, record: Record) -> Turn | Skip | None:
        match record:
            case {"role": "user", "message": {"content": content}}:
                return said("user", map(_typed, block_texts(content)))
            case {"role": "assistant", "message": {"content": content}}:
                return said("assistant", block_texts(content))
            case {"role": "tool" | "system"} | {"type": "turn_ended"}:
                return None
        return Skip.UNKNOWN

    def heading(self, stored: Stored) -> Heading:
        slug = Path(stored.path).parents[2].name
        return Heading(_folder_named(slug, "/"), self.opening(stored))

    def start_arguments(self, prompt: str) -> list[str]:
        return [prompt]


def _typed(text: str) -> str:
    """Cursor puts the user's words in a tag, among context of its own."""
    _, tag, rest = text.partition("<user_query>")
    return rest.rsplit("</user_query>", 1)[0].strip() if tag else text


def _folder_named(slug: str, parent: str) -> str:
    """The folder with this slug. The slug is all that is stored, and has lost the slashes."""
    try:
        names = sorted(os.listdir(parent))
    except OSError:
        return ""
    for name in names:
        part = "-".join(re.findall(r"[A-Za-z0-9]+", name))
        path = os.path.join(parent, name)
        if part == slug and os.path.isdir(path):
            return path
        if slug.startswith(f"{part}-") and (found := _folder_named(slug[len(part) + 1 :], path)):
            return found
    return ""


READER = CursorTranscripts
