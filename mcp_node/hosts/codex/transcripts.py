"""Codex's conversations: `<home>/sessions/YYYY/MM/DD/rollout-<time>-<id>.jsonl`.

Codex compresses a file after a week without use, and moves archived ones to another folder.
A fork's file holds no history, only the name of its parent and where it left it.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from mcp_node.hosts.transcripts import Entry, Heading, Skip, Stored, Turn, said
from mcp_node.hosts.transcripts.files import Listed, parse, side_file
from mcp_node.hosts.transcripts.jsonl import JsonLines, Record, block_texts

ROLLOUT = re.compile(r"rollout-.*(?P<id>.{36})\.jsonl(\.zst)?")
# `response_item` repeats what was said, mixed with injected text.
BOOKKEEPING = (
    *("compacted", "response_item", "session_meta", "token_usage", "turn_context", "world_state"),
    *("inter_agent", "retained_context", "security_risk"),
)


class Part(NamedTuple):
    """The stretch of one file that belongs to a conversation."""

    file: Stored | None  # None if it has been deleted
    length: int | None  # None for all of it


class CodexTranscripts(JsonLines):
    host = "codex"
    instruction_patterns = ("AGENTS.md", "AGENTS.override.md")

    def files(self) -> list[Listed]:
        return self._walk(self._root / "sessions", "*", "*", "*") + self._walk(
            self._root / "archived_sessions"
        )

    def session_id(self, file: Listed) -> str | None:
        named = ROLLOUT.fullmatch(file.name)
        return named["id"] if named else None

    def decode(self, record: Record) -> Turn | Skip | None:
        match record.get("type"):
            case "event_msg":
                return _event(record.get("payload"))
            case str(kind) if kind.startswith(BOOKKEEPING):
                return None
        return Skip.UNKNOWN

    def heading(self, stored: Stored) -> Heading | None:
        meta = self._meta(stored)
        if isinstance(source := meta.get("source"), dict) and "subagent" in source:
            return None
        return Heading(str(meta.get("cwd", "")), self._given_name(stored) or self.opening(stored))

    def backwards(self, stored: Stored, before: int | None = None) -> Iterator[Entry]:
        parts = self._lineage(stored)
        start = sum(part.length or 0 for part in parts)
        for file, length in parts:
            start -= length or 0
            end = length
            if before is not None:
                if before <= start:
                    continue
                end = before - start if length is None else min(before - start, length)
            if file is None:
                yield Entry(start, start, Skip.BROKEN)
                continue
            for entry in super().backwards(file, end):
                yield Entry(start + entry.start, start + entry.end, entry.item)

    def start_arguments(self, prompt: str) -> list[str]:
        return [prompt]

    def _meta(self, stored: Stored) -> Record:
        match next(self.head(stored), None):
            case {"type": "session_meta", "payload": dict(meta)}:
                return meta
        return {}

    def _lineage(self, stored: Stored) -> list[Part]:
        """The conversation's own file, then its parent's, and so on."""
        parts = [Part(stored, None)]
        unused: dict[str, Stored] | None = None
        while file := parts[-1].file:
            match self._meta(file).get("history_base"):
                case {"thread_id": str(parent), "end_byte_offset": int(length)} if length > 0:
                    if unused is None:
                        unused = {each.id: each for each in self.scan() if each.id != stored.id}
                    parts.append(Part(unused.pop(parent, None), length))
                case _:
                    break
        return parts

    def _given_name(self, stored: Stored) -> str:
        names = side_file(self._root, "session_index.jsonl")
        if (at := names.rfind(stored.id.encode())) < 0:
            return ""
        line = names[names.rfind(b"\n", 0, at) + 1 :].partition(b"\n")[0]
        return str((parse(line) or {}).get("thread_name") or "")


def _event(payload: object) -> Turn | Skip | None:
    match payload:
        case {"type": "item_completed", "item": {"type": "UserMessage", **item}}:
            return said("user", block_texts(item.get("content")))
        case {"type": "item_completed", "item": {"type": "AgentMessage", **item}}:
            return said("assistant", block_texts(item.get("content")))
        # Threads that older versions began have these instead.
        case {"type": "user_message", "message": str(text), **rest}:
            return said("user", [text, "[image]" if rest.get("images") else ""])
        case {"type": "agent_message", "message": str(text)}:
            return said("assistant", [text])
        case {"type": str(kind)} if kind not in ("user_message", "agent_message"):
            return None
    return Skip.BROKEN


READER = CodexTranscripts
