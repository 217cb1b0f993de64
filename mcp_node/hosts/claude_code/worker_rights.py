"""What a Claude Code worker may do.

Every worker runs with `--restricted`, which keeps the file tools in its folder and ignores all
settings files. Of those files it is given back only what is chosen here.
"""

import json
from collections.abc import Mapping
from pathlib import Path

from mcp_node.hosts.claude_code import folder
from mcp_node.hosts.headless import HostFailed, Json, Turn

_WAY_TO_THE_MODEL = ("env", "apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "model")
_SANDBOX = {"enabled": True, "autoAllowBashIfSandboxed": True, "allowUnsandboxedCommands": False}


def tools(turn: Turn) -> list[str]:
    editing = ["Edit", "Write", "NotebookEdit"] if turn.writes else []
    return ["Read", "Grep", "Glob", *editing, *(["Bash"] if _has_shell(turn) else [])]


def worker_settings(environ: Mapping[str, str], turn: Turn) -> Json:
    user = _read(folder(environ) / "settings.json")
    projects = [
        _read(place / ".claude" / name)
        for place in (turn.cwd, *turn.cwd.parents)
        for name in ("settings.json", "settings.local.json")
    ]
    # Nobody is there to be asked, so what needs asking is denied.
    denied = [rule for each in (user, *projects) for rule in _rules(each, "deny", "ask")]
    settings: Json = {key: user[key] for key in _WAY_TO_THE_MODEL if key in user} | {
        "permissions": {"deny": denied},
        "hooks": {"PreToolUse": _guards(user, turn)},
        # A message from another session would start a turn that no job accounts for.
        "crossSessionInbound": "refuse",
        # The repository's status and log would name files outside a granted subfolder.
        "includeGitInstructions": not turn.confined,
    }
    if _has_shell(turn):
        # Commands run in the host's sandbox where it has one, or else by the user's own rules.
        settings["sandbox"] = user.get("sandbox", {}) | _SANDBOX
        allowed = [rule for rule in _rules(user, "allow") if rule.startswith("Bash")]
        settings["permissions"]["allow"] = allowed
    return settings


def _has_shell(turn: Turn) -> bool:
    return turn.writes and not turn.confined


def _guards(user: Json, turn: Turn) -> list[Json]:
    """The hooks that can stop an edit, such as ours for a file that a teammate has leased."""
    groups: list[Json] = user.get("hooks", {}).get("PreToolUse", [])
    if not turn.confined:
        return groups
    # Any other hook may run a file that the worker wrote, or tell it what it must not read.
    return [
        group
        for group in groups
        if all(hook.get("command", "").endswith(" hook claude-code") for hook in group["hooks"])
    ]


def _rules(settings: Json, *kinds: str) -> list[str]:
    return [rule for kind in kinds for rule in settings.get("permissions", {}).get(kind, [])]


def _read(path: Path) -> Json:
    try:
        return dict(json.loads(path.read_bytes().strip() or b"{}"))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError, TypeError) as error:
        # Going on without it would drop the rules that it holds.
        raise HostFailed(f"Cannot read {path} ({error}). Its owner must repair it.") from error
