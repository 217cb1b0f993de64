"""Codex's config. `codex mcp add` cannot approve tools, so the files are edited directly."""

import json
import subprocess
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mcp_node.install import guidance
from mcp_node.install.approvals import GUARDED_COMMANDS, PRE_APPROVED
from mcp_node.install.parts import MARK, Defaults, Items, OwnFile, Part, Server, Settings
from mcp_node.install.target import FOLDER_VARIABLES, Target

AFTERWARDS = "At its next start Codex asks you to review the new hooks. Trust them."

_PATIENCE_S = 60
_EVENTS = {
    "SessionStart": None,
    "UserPromptSubmit": None,
    "PreToolUse": "apply_patch",
    "Stop": None,
}

# Codex gives a server almost no environment, and ours may have to start the node.
_PASSED_ON = [
    *FOLDER_VARIABLES,
    *(f"MESH_{name}" for name in ("HOME", "DEVICE", "PORT", "PEER_PORT", "LISTEN", "MDNS")),
]

_SETTINGS = {
    # By default a thread outlives its terminal by a minute, and a wake would run unseen.
    "thread_unload_delay_secs": 0,
    # By default a first turn waits a second for its tools, and a node takes longer to start.
    "mcp_optional_startup_grace_ms": 5000,
}


def parts(target: Target) -> list[Part]:
    folder = target.folder("codex", ".codex")
    config, server = folder / "config.toml", ["mcp_servers", "mesh"]
    return [
        Server(config, server, target.server()),
        Items(config, [*server, "env_vars"], _PASSED_ON),
        Defaults(
            config,
            [*server, "tools"],
            {name: {"approval_mode": "approve"} for name in PRE_APPROVED},
        ),
        guidance.instructions(target.project / "AGENTS.md")
        if target.project
        else Settings(config, [], _SETTINGS),
        *(
            Items(folder / "hooks.json", ["hooks", event], [target.hook_group("codex", matcher)])
            for event, matcher in _EVENTS.items()
        ),
        OwnFile(folder / "rules/mesh.rules", _rules(target)),
        *guidance.skills(folder / "skills"),
    ]


def _rules(target: Target) -> str:
    programs = sorted({"mesh", target.program})
    return f"# {MARK}\n" + "".join(
        f"prefix_rule(pattern={json.dumps([programs, *command.split()], ensure_ascii=False)}, "
        'decision="prompt")\n'
        for command in GUARDED_COMMANDS
    )


def check(target: Target) -> Iterator[tuple[str, str]]:
    try:
        hooks = listed_hooks(dict(target.environ), Path.cwd())
    except (OSError, LookupError, ValueError):
        yield "Codex could not be asked whether it trusts the hooks.", "Look at /hooks in Codex."
        return
    ours = [hook for hook in hooks if "hook codex" in str(hook.get("command"))]
    if not ours or any(hook["trustStatus"] != "trusted" or not hook["enabled"] for hook in ours):
        yield "Codex does not run the hooks yet.", "Start `codex`, and trust them under /hooks."


def listed_hooks(environ: dict[str, str], folder: Path) -> list[dict[str, Any]]:
    """Trust rests on a hash that only Codex can work out, so Codex is asked."""
    requests = [
        {
            "id": 0,
            "method": "initialize",
            "params": {"clientInfo": {"name": "mesh", "version": "1"}},
        },
        {"method": "initialized"},
        {"id": 1, "method": "hooks/list", "params": {"cwds": [str(folder)]}},
    ]
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = ["codex", "app-server"]
    with subprocess.Popen(command, env=environ, stderr=subprocess.DEVNULL, **pipes) as server:
        assert server.stdout
        (deadline := threading.Timer(_PATIENCE_S, server.kill)).start()
        try:
            print(*map(json.dumps, requests), sep="\n", file=server.stdin, flush=True)
            reply: dict[str, Any] = next(
                (r for r in map(json.loads, server.stdout) if r.get("id") == 1), {}
            )
        finally:
            deadline.cancel()
            server.terminate()
    return [hook for entry in reply["result"]["data"] for hook in entry["hooks"]]
