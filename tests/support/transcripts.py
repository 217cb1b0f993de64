"""Writes conversations into a scratch home folder, in each host's stored format.

Each writer surrounds what was said with the bookkeeping and injected text that its host adds, all
of which holds the word NOISE.
"""

import json
import re
import sqlite3
import time
import uuid
from contextlib import closing
from pathlib import Path

NOISE = "bookkeeping"


def lines(*records):
    return b"".join(
        json.dumps(record, ensure_ascii=False, separators=(",", ":")).encode() + b"\n"
        for record in records
    )


def text_block(text):
    return {"type": "text", "text": text}


class Transcript:
    """`say("question", "answer", ...)` adds turns that alternate, from the user's."""

    def __init__(self, home, cwd="/work/shop", session_id=None):
        self.home, self.cwd = Path(home), str(cwd)
        self.id = session_id or str(uuid.uuid4())
        self.said = []
        self.path = self.home / self.place()
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.begin()

    def say(self, *texts):
        for number, text in enumerate(texts):
            (self.assistant if number % 2 else self.user)(text)
            self.said.append({"role": "assistant" if number % 2 else "user", "text": text})
        return self

    def write(self, *records):
        self.append(lines(*records))

    def append(self, data):
        with self.path.open("ab") as file:
            file.write(data)

    def begin(self):
        self.path.touch()


class ClaudeCode(Transcript):
    host = "claude-code"

    def place(self):
        return f".claude/projects/{re.sub(r'[^A-Za-z0-9]', '-', self.cwd)}/{self.id}.jsonl"

    def record(self, kind, content, **fields):
        return {
            "isSidechain": False,
            "type": kind,
            "message": {"role": kind, "content": content},
            "uuid": str(uuid.uuid4()),
            "cwd": self.cwd,
            "sessionId": self.id,
        } | fields

    def user(self, text):
        self.write(
            {"type": "queue-operation", "operation": "enqueue", "content": NOISE},
            self.record("user", text, origin={"kind": "human"}),
            self.record("user", NOISE, isMeta=True, origin={"kind": "peer"}),
            self.record("user", NOISE, origin={"kind": "task-notification"}),
            self.record("user", f"<local-command-stdout>{NOISE}</local-command-stdout>"),
            self.record("user", NOISE, isCompactSummary=True),
            {"type": "attachment", "attachment": {"type": "environment"}, "rendered": NOISE},
        )

    def assistant(self, text):
        self.write(
            self.record("assistant", [{"type": "thinking", "thinking": NOISE}]),
            self.record("assistant", [{"type": "tool_use", "input": {"text": NOISE}}]),
            self.record("user", [{"type": "tool_result", "content": [text_block(NOISE)]}]),
            self.record("assistant", [text_block(NOISE)], isSidechain=True),
            self.record("assistant", [text_block(text)]),
            {"type": "last-prompt", "lastPrompt": NOISE},
        )


class Codex(Transcript):
    host = "codex"

    def __init__(self, *arguments, day="2026/03/04", meta=None, **options):
        self.day, self.meta = day, meta or {}
        super().__init__(*arguments, **options)

    def place(self):
        return f".codex/sessions/{self.day}/rollout-2026-03-04T05-06-07-{self.id}.jsonl"

    def begin(self):
        meta = {"id": self.id, "cwd": self.cwd, "base_instructions": {"text": NOISE}}
        self.write({"type": "session_meta", "payload": meta | self.meta})

    def fork(self):
        base = {"thread_id": self.id, "end_byte_offset": self.path.stat().st_size}
        fork = Codex(self.home, self.cwd, meta={"history_base": base})
        fork.said = list(self.said)
        return fork

    def item(self, kind, *content):
        item = {"type": kind, "content": list(content)}
        return {"type": "event_msg", "payload": {"type": "item_completed", "item": item}}

    def repeated(self, role, text):
        message = {"type": "message", "role": role, "content": [text_block(text)]}
        return {"type": "response_item", "payload": message}

    def user(self, text):
        self.write(
            self.repeated("user", NOISE),
            self.repeated("user", text),
            self.item("UserMessage", text_block(text)),
            self.item("UserMessage", text_block(f"[mesh] {NOISE}")),
        )

    def assistant(self, text):
        self.write(
            self.item("McpToolCall", text_block(NOISE)),
            self.item("AgentMessage", {"type": "Text", "text": text}),
            self.repeated("assistant", text),
        )


class KimiCode(Transcript):
    host = "kimi-code"

    def place(self):
        return f".kimi-code/sessions/wd_shop/{self.id}/agents/main/wire.jsonl"

    def begin(self):
        (self.path.parents[2] / "state.json").write_text(json.dumps({"cwd": self.cwd}))
        self.write({"type": "metadata", "protocol_version": "1.5"})

    def user(self, text):
        hook = text_block(NOISE) | {"meta": {"source": "user prompt submit hook"}}
        self.write(
            {"type": "turn.prompt", "input": [hook, text_block(text)], "origin": {"kind": "user"}},
            {"type": "turn.steer", "input": [text_block(NOISE)], "origin": {"kind": "cron"}},
            {"type": "context.append_message", "message": {"content": [text_block(NOISE)]}},
        )

    def assistant(self, text):
        for part in ({"type": "think", "think": NOISE}, text_block(text)):
            event = {"type": "content.part", "part": part}
            self.write({"type": "context.append_loop_event", "event": event})


class Cursor(Transcript):
    host = "cursor"

    def place(self):
        slug = "-".join(re.findall(r"[A-Za-z0-9]+", self.cwd))
        return f".cursor/projects/{slug}/agent-transcripts/{self.id}/{self.id}.jsonl"

    def user(self, text):
        framed = f"<attached_files>{NOISE}</attached_files>\n<user_query>\n{text}\n</user_query>"
        self.write({"role": "user", "message": {"content": [text_block(framed)]}})

    def assistant(self, text):
        content = [text_block(text), {"type": "tool_use", "input": NOISE}]
        self.write({"role": "assistant", "message": {"content": content}})


class Gemini(Transcript):
    host = "gemini"

    def place(self):
        return f".gemini/tmp/shop/chats/session-2026-03-04T05-06-{self.id[:8]}.jsonl"

    def begin(self):
        projects = {"projects": {self.cwd: "shop"}}
        (self.home / ".gemini/projects.json").write_text(json.dumps(projects))
        context = [{"text": f"<session_context>{NOISE}</session_context>"}]
        self.write({"sessionId": self.id}, {"id": "context", "type": "user", "content": context})

    def user(self, text):
        content = [{"text": f"<hook_context>{NOISE}</hook_context>\n\n{text}"}]
        message = {"id": f"m{len(self.said)}", "type": "user", "content": content}
        self.write(message, {"$set": {"summary": NOISE}})

    def assistant(self, text):
        message = {"id": f"m{len(self.said)}", "type": "gemini"}
        self.write(message | {"content": NOISE}, message | {"content": text})


class Opencode(Transcript):
    host = "opencode"

    def place(self):
        return ".local/share/opencode/opencode.db"

    def execute(self, sql, *values):
        with closing(sqlite3.connect(self.path)) as database, database:
            database.execute(sql, values)

    def begin(self):
        for table in (
            "session (id PRIMARY KEY, parent_id, directory, title, time_updated)",
            "message (id PRIMARY KEY, session_id, time_created, data)",
            "part (id PRIMARY KEY, message_id, session_id, data)",
        ):
            self.execute(f"CREATE TABLE IF NOT EXISTS {table}")
        self.execute("INSERT INTO session VALUES (?, NULL, ?, 'Untitled', 0)", self.id, self.cwd)

    def message(self, role, *parts):
        now = time.time_ns()
        data = json.dumps({"role": role})
        self.execute("INSERT INTO message VALUES (?, ?, ?, ?)", f"m{now}", self.id, now, data)
        for number, part in enumerate(parts):
            data = part if isinstance(part, str) else json.dumps(part)
            values = f"p{now}{number}", f"m{now}", self.id, data
            self.execute("INSERT INTO part VALUES (?, ?, ?, ?)", *values)
        self.execute(
            "UPDATE session SET time_updated = max(time_updated + 1, ?) WHERE id = ?",
            *(now // 1_000_000, self.id),
        )

    def user(self, text):
        self.message("user", text_block(NOISE) | {"synthetic": True}, text_block(text))

    def assistant(self, text):
        self.message("assistant", {"type": "reasoning", "text": NOISE}, text_block(text))


IN_LINES = (ClaudeCode, Codex, KimiCode, Cursor, Gemini)
ALL = (*IN_LINES, Opencode)
