"""The settings by which a user tells Claude Code not to be woken."""

import json
from pathlib import Path
from typing import Any


def read_json(path: Path) -> dict[str, Any]:
    """Empty if the file is missing or broken, as Claude Code itself then takes it."""
    try:
        value = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return value if isinstance(value, dict) else {}


def settings_files(config: Path, project: Path | None) -> list[dict[str, Any]]:
    """The most specific first."""
    names = ("settings.local.json", "settings.json")
    paths = [project / ".claude" / name for name in names] if project else []
    return [read_json(path) for path in (*paths, config / "settings.json")]


def refusal(files: list[dict[str, Any]]) -> str | None:
    for settings in files:
        if (choice := settings.get("crossSessionInbound")) in ("refuse", "hold"):
            return f"its user has set crossSessionInbound to {choice}"
    return None
