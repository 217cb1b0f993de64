"""Gemini CLI, by Google."""

from collections.abc import Mapping
from pathlib import Path

TITLE = "Gemini CLI"
PROGRAM = "gemini"
CLIENT = "gemini"


def folder(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("GEMINI_CLI_HOME") or environ["HOME"], ".gemini")
