"""opencode."""

from collections.abc import Mapping
from pathlib import Path

TITLE = "opencode"
PROGRAM = "opencode"
CLIENT = "opencode"


def folder(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("XDG_CONFIG_HOME") or Path(environ["HOME"], ".config"), "opencode")
