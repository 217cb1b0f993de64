"""Claude Code, by Anthropic."""

from collections.abc import Mapping
from pathlib import Path

TITLE = "Claude Code"
PROGRAM = "claude"
CLIENT = "claude-code"


def folder(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("CLAUDE_CONFIG_DIR") or Path(environ["HOME"], ".claude"))
