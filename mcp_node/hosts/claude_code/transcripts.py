"""Claude Code's conversations: `<config>/projects/<folder as a slug>/<id>.jsonl`."""

import os
import re
from pathlib import Path
from typing import Any

import psutil

from mcp_node.hosts.transcripts import Heading, Skip, Stored, Turn, said
from mcp_node.hosts.transcripts.files import Listed, parse, side_file
from mcp_node.hosts.transcripts.jsonl import JsonLines, Malformed, Record, block_texts
from mcp_node.hosts.transcripts.lines import BLOCK_BYTES, last_bytes

# The beginnings of record types that hold nothing said. Several repeat prompts, so none is read.
BOOKKEEPING = (
    *("agent-", "ai-title", "api-request", "atis-latch", "call-started", "content-replacement"),
    *("cost-state", "custom-title", "file-history-", "last-prompt", "mode", "permission-mode"),
    *("pr-link", "progress", "queue-operation", "summary", "system", "tag", "tools-used"),
    "worktree-state",
)
# Text that the program writes in the user's name.
INJECTED = re.compile(
    r"<(command-(name|message)|local-command-\w+|bash-(input|stdout|stderr)|task-notification"
    r"|ide_\w+)>|\[Request interrupted by user"
)
REMINDERS = re.compile(r"\A(<system-reminder>.*?</system-reminder>\s*)+", re.DOTALL)


class ClaudeCodeTranscripts(JsonLines):
    host = "claude-code"
    instruction_patterns = (
        *("CLAUDE.md", "CLAUDE.local.md", ".claude/CLAUDE.md", ".claude/rules/**/*.md"),
        "AGENTS.md",
    )

    def files(self) -> list[Listed]:
        return self._walk(self._root / "projects", "*")

    def session_id(self, file: Listed) -> str | None:
        session_id, suffix = os.path.splitext(file.name)
        return session_id if suffix == ".jsonl" and not session_id.startswith("agent-") else None

    def decode(self, record: Record) -> Turn | Skip | None:
        if record.get("isSidechain") or record.get("isMeta"):
            return None
        match record.get("type"):
            case "assistant":
                return _reply(record)
            case "user":
                return _prompt(record)
            case "attachment":
                return _prompt_typed_mid_turn(record.get("attachment"))
            case str(kind) if kind.startswith(BOOKKEEPING):
                return None
        return Skip.UNKNOWN

    def heading(self, stored: Stored) -> Heading:
        folders = (record.get("cwd") for record in self.head(stored))
        cwd = next((folder for folder in folders if isinstance(folder, str)), "")
        return Heading(cwd, _given_title(stored) or self.opening(stored))

    def memory_folder(self, stored: Stored, project: Path) -> Path:
        # Worktrees and subfolders share the memory of their repository.
        beside = Path(stored.path).parent
        shared = beside.parent / re.sub(r"[^A-Za-z0-9]", "-", str(project)) / "memory"
        return shared if shared.is_dir() else beside / "memory"

    def open_now(self) -> set[str]:
        found = set()
        for file in self._walk(self._root / "sessions"):
            if file.name.endswith(".json"):
                match parse(side_file(self._root / "sessions", file.name)):
                    # A crash leaves the file behind.
                    case {"sessionId": str(session_id), "pid": int(pid)} if psutil.pid_exists(pid):
                        found.add(session_id)
        return found

    def start_arguments(self, prompt: str) -> list[str]:
        return [prompt]


def _reply(record: Record) -> Turn | None:
    message = _message(record)
    if message.get("model") == "<synthetic>":  # an error that the program shows as a reply
        return None
    return said("assistant", block_texts(message.get("content")))


def _prompt(record: Record) -> Turn | None:
    if record.get("isCompactSummary") or "toolUseResult" in record or not _by_a_person(record):
        return None
    return _typed(_message(record).get("content"))


def _message(record: Record) -> Record:
    if not isinstance(message := record.get("message"), dict):
        raise Malformed
    return message


def _prompt_typed_mid_turn(attachment: object) -> Turn | None:
    match attachment:
        case {"type": "queued_command", "prompt": prompt, **rest} if _by_a_person(rest):
            return _typed(prompt)
    return None


def _by_a_person(record: dict[Any, object]) -> bool:
    # A headless run's prompts have no origin.
    origin = record.get("origin")
    return not isinstance(origin, dict) or origin.get("kind") == "human"


def _typed(content: object) -> Turn | None:
    texts = [REMINDERS.sub("", text) for text in block_texts(content)]
    return said("user", [text for text in texts if not INJECTED.match(text)]) if texts else None


def _given_title(stored: Stored) -> str:
    # The program repeats the title near the end of the file.
    tail = last_bytes(stored.path, BLOCK_BYTES)
    for kind, field in ((b'"custom-title"', "customTitle"), (b'"ai-title"', "aiTitle")):
        if (at := tail.rfind(kind)) >= 0:
            line = tail[tail.rfind(b"\n", 0, at) + 1 :].partition(b"\n")[0]
            if isinstance(title := (parse(line) or {}).get(field), str):
                return title
    return ""


READER = ClaudeCodeTranscripts
