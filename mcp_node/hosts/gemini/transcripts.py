"""Gemini CLI's conversations: `~/.gemini/tmp/<project>/chats/session-<time>-<short id>.jsonl`.

A later line may replace or take back an earlier message, so a file is replayed from its start.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from mcp_node.hosts.transcripts import Entry, Heading, Skip, Stored, Turn, said
from mcp_node.hosts.transcripts.files import Listed, parse, side_file
from mcp_node.hosts.transcripts.jsonl import JsonLines, Malformed, Record, record_of
from mcp_node.hosts.transcripts.lines import lines_forward

HOOK_CONTEXT = re.compile(r"\A(<hook_context>.*?</hook_context>\s*)+", re.DOTALL)

# By message id. A line that could not be read is kept under its place in the file.
History = dict[str | int, Record | Skip]


class GeminiTranscripts(JsonLines):
    host = "gemini"
    append_only = False
    instruction_patterns = ("GEMINI.md", "AGENTS.md")

    def files(self) -> list[Listed]:
        # One that is still empty has no id yet.
        files = self._walk(self._root / "tmp", "*", "chats")
        return [file for file in files if _has_begun(file)]

    def session_id(self, file: Listed) -> str | None:
        if not (file.name.startswith("session-") and file.name.endswith(".jsonl")):
            return None
        return _full_id(file)

    def decode(self, record: Record) -> Turn | Skip | None:
        match record:
            case {"type": "user", "content": content}:
                typed = record.get("displayContent") or content  # before `@file` was expanded
                texts = (HOOK_CONTEXT.sub("", text) for text in _texts(typed))
                return said("user", (t for t in texts if not t.startswith("<session_context>")))
            case {"type": "gemini", "content": content}:
                return said("assistant", _texts(content))
            case {"type": "info" | "warning" | "error"}:
                return None
        return Skip.UNKNOWN

    def heading(self, stored: Stored) -> Heading:
        name = Path(stored.path).parents[1].name
        projects = (parse(side_file(self._root, "projects.json")) or {}).get("projects")
        folders = projects.items() if isinstance(projects, dict) else ()
        return Heading(next((f for f, n in folders if n == name), ""), self.opening(stored))

    def backwards(self, stored: Stored, before: int | None = None) -> Iterator[Entry]:
        history: History = {}
        for position, line in lines_forward(stored.path):
            if (record := record_of(line)) is not None:
                _replay(history, position, record)
        for position, record in reversed(list(enumerate(history.values()))[:before]):
            if item := self.item(record):
                yield Entry(position, position + 1, item)

    def memory_folder(self, stored: Stored, project: Path) -> Path:
        return Path(stored.path).parents[1] / "memory"

    def start_arguments(self, prompt: str) -> list[str]:
        return ["--prompt-interactive", prompt]


def _has_begun(file: Listed) -> bool:
    try:
        return os.path.getsize(file.path) > 0
    except OSError:
        return False


def _full_id(file: Listed) -> str:
    """The file's name has only the start of the id that hooks and `--resume` use."""
    try:
        _, header = next(lines_forward(file.path), (0, None))
    except OSError:
        header = None
    return str((parse(header or b"") or {}).get("sessionId") or Path(file.name).stem)


def _replay(history: History, position: int, record: Record | Skip) -> None:
    match record:
        case {"id": str(message_id), **fields}:
            # Tool calls and their results are most of a file, and need not be held.
            kept = ("type", "content", "displayContent")
            history[message_id] = {name: fields[name] for name in kept if name in fields}
        case {"$set": {"messages": list(messages)}}:
            history.clear()
            for message in messages:
                _replay(history, position, message)
        case {"$rewindTo": str(message_id)}:
            while message_id in history:
                history.popitem()
        case {"$patch": dict(patch)}:
            _patch(history, patch)
        case {"$set": _} | {"sessionId": _}:
            pass
        case _:
            history[position] = record if isinstance(record, Skip) else Skip.UNKNOWN


def _patch(history: History, patch: Record) -> None:
    updates, removed = patch.get("updates"), patch.get("removeIds")
    for update in [patch, *(updates if isinstance(updates, list) else ())]:
        match update:
            case {"id": str(message_id), "content": content}:
                if isinstance(message := history.get(message_id), dict):
                    message["content"] = content
    for message_id in removed if isinstance(removed, list) else ():
        history.pop(str(message_id), None)


def _texts(content: object) -> Iterator[str]:
    for part in content if isinstance(content, list) else [content]:
        match part:
            case {"thought": True}:
                pass
            case str(text) | {"text": str(text)}:
                yield text
            case {"inlineData": {"mimeType": str(mime)}}:
                yield "[image]" if mime.startswith("image/") else "[file]"
            case dict() if part and "text" not in part:
                pass  # a tool's call or result
            case _:
                raise Malformed


READER = GeminiTranscripts
