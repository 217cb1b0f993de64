"""Kimi Code, by Moonshot AI."""

from collections.abc import Mapping
from pathlib import Path

TITLE = "Kimi Code"
PROGRAM = "kimi"
CLIENT = "kimi"


def folder(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("KIMI_CODE_HOME") or Path(environ["HOME"], ".kimi-code"))
