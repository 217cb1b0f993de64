"""Kimi Code's conversations: `<home>/sessions/<folder's key>/<id>/agents/main/wire.jsonl`."""

from pathlib import Path

from mcp_node.hosts.transcripts import Heading, Skip, Stored, Turn, said
from mcp_node.hosts.transcripts.files import Listed, parse, side_file
from mcp_node.hosts.transcripts.jsonl import JsonLines, Record, block_texts


class KimiCodeTranscripts(JsonLines):
    host = "kimi-code"

    def files(self) -> list[Listed]:
        return self._walk(self._root / "sessions", "*", "*", "agents", "main")

    def session_id(self, file: Listed) -> str | None:
        return _session_folder(file.path).name if file.name == "wire.jsonl" else None

    def decode(self, record: Record) -> Turn | Skip | None:
        match record:
            case {"type": "turn.prompt" | "turn.steer", "origin": {"kind": "user"}}:
                if not isinstance(parts := record.get("input"), list):
                    return Skip.BROKEN
                return said("user", block_texts([p for p in parts if not _from_a_hook(p)]))
            case {"type": "context.append_loop_event", "event": {"part": part}}:
                return said("assistant", block_texts([part]))
            # Each of its many components logs events of its own, named `component.event`.
            case {"type": str(kind)} if "." in kind or kind == "metadata":
                return None
        return Skip.UNKNOWN

    def heading(self, stored: Stored) -> Heading:
        state = parse(side_file(_session_folder(stored.path), "state.json")) or {}
        cwd = state.get("cwd") or state.get("workDir") or ""
        return Heading(str(cwd), str(state.get("title") or self.opening(stored)))

    def start_arguments(self, prompt: str) -> list[str]:
        # Its only flag for a first prompt also approves every tool call.
        return []


def _session_folder(path: str) -> Path:
    return Path(path).parents[2]


def _from_a_hook(part: object) -> bool:
    match part:
        case {"meta": {"source": str(source)}}:
            return "hook" in source
    return False


READER = KimiCodeTranscripts
