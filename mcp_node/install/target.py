"""Where an install goes, and how hosts are to launch us from there."""

import os
import shlex
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mcp_node import hosts
from mcp_node.home import Home
from mesh.errors import MeshError

HOOK_TIMEOUT_S = 10

# These move the hosts' folders. Whoever starts the node must pass them on, or it looks elsewhere.
FOLDER_VARIABLES = (
    *("CODEX_HOME", "CLAUDE_CONFIG_DIR", "KIMI_CODE_HOME", "GEMINI_CLI_HOME"),
    *("XDG_CONFIG_HOME", "XDG_DATA_HOME"),
)

# A teammate who has not installed teammesh gets the repository's hooks too.
IF_INSTALLED = "! command -v mesh >/dev/null || "


@dataclass(frozen=True)
class Target:
    environ: Mapping[str, str]
    project: Path | None = None
    """The repository whose config is written, or None for the user's own."""

    @property
    def program(self) -> str:
        """A path for this user, because desktop apps lack the shell's PATH. None is committed."""
        if self.project:
            return "mesh"
        # As it was called: a link in ~/.local/bin outlives an upgrade, and its target may not.
        for path in (Path(os.path.abspath(sys.argv[0])), Path(sys.executable).with_name("mesh")):
            if path.name == "mesh" and path.exists():
                return str(path)
        raise MeshError("not_installed", "The `mesh` program was not found. Install teammesh.")

    @property
    def env(self) -> dict[str, str]:
        chosen = self.environ.get("MESH_HOME")
        return {"MESH_HOME": Home(chosen).path} if chosen and not self.project else {}

    def can_run(self, program: str) -> bool:
        return shutil.which(program, path=self.environ.get("PATH")) is not None

    def folder(self, host: str, in_project: str) -> Path:
        if self.project:
            return self.project / in_project
        folder: Path = hosts.package(host).folder(self.environ)
        return folder

    def server(self) -> dict[str, Any]:
        return {"command": self.program, "args": ["mcp"]} | ({"env": self.env} if self.env else {})

    def hook_words(self, host: str) -> list[str]:
        variables = [f"{name}={value}" for name, value in self.env.items()]
        prefix = ["env", *variables] if variables else []
        return [*prefix, self.program, "hook", host, *(["--project"] if self.project else [])]

    def hook(self, host: str) -> str:
        return (IF_INSTALLED if self.project else "") + shlex.join(self.hook_words(host))

    def hook_group(self, host: str, matcher: str | None, timeout: int = HOOK_TIMEOUT_S) -> Any:
        """A hook in the shape that Claude Code, Codex and Gemini CLI share."""
        hook = {"type": "command", "command": self.hook(host), "timeout": timeout}
        return ({"matcher": matcher} if matcher else {}) | {"hooks": [hook]}
