"""Codex, by OpenAI."""

from collections.abc import Mapping
from pathlib import Path

TITLE = "Codex"
PROGRAM = "codex"
CLIENT = "codex"


def folder(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("CODEX_HOME") or Path(environ["HOME"], ".codex"))
