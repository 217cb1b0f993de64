"""Running the node from login on, under systemd (as the user) or launchd."""

import os
import plistlib
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from mcp_node.home import Home
from mcp_node.install.target import FOLDER_VARIABLES
from mesh.errors import MeshError
from mesh.files import write_private

_NAME = "teammesh"


class Service(NamedTuple):
    path: Path
    content: bytes
    start: list[list[str]]
    stop: list[str]

    def install(self) -> None:
        if self.path.exists():
            self._stop()
        self.path.parent.mkdir(parents=True, exist_ok=True)
        write_private(self.path, self.content)
        for command in self.start:
            if complaint := _complaint(command):
                self.path.unlink()
                raise MeshError(
                    "no_service_manager",
                    f"`{' '.join(command)}` failed: {complaint}. Without a service the node still "
                    "starts whenever a command or an agent needs it.",
                )

    def uninstall(self) -> bool:
        if installed := self.path.exists():
            self._stop()
            self.path.unlink()
        return installed

    def _stop(self) -> None:
        # It complains if the service is not loaded, which is the state that is wanted.
        _complaint(self.stop)


def service(
    program: str, home: Home, environ: Mapping[str, str], system: str = sys.platform
) -> Service:
    # The PATH lets jobs find the hosts. An invite code is a secret, and is needed only once.
    env = {
        name: value
        for name, value in environ.items()
        if name.startswith("MESH_") or name in FOLDER_VARIABLES
    }
    env.pop("MESH_INVITE", None)
    env |= {"MESH_HOME": home.path, "PATH": environ.get("PATH", os.defpath)}
    command = [program, "up", "--foreground"]
    return (_launchd if system == "darwin" else _systemd)(command, env, environ)


def _systemd(command: list[str], env: dict[str, str], environ: Mapping[str, str]) -> Service:
    lines = [
        "[Unit]",
        "Description=teammesh node",
        "",
        "[Service]",
        f"ExecStart={' '.join(map(_quoted, command))}",
        *(f"Environment={_quoted(f'{name}={value}')}" for name, value in sorted(env.items())),
        "Restart=on-failure",
        "RestartSec=1",
        "# Running jobs outlive the node, and the next one picks them up.",
        "KillMode=process",
        "",
        "[Install]",
        "WantedBy=default.target",
        "",
    ]
    config = Path(environ.get("XDG_CONFIG_HOME") or Path(environ["HOME"], ".config"))
    control, unit = ["systemctl", "--user"], f"{_NAME}.service"
    return Service(
        config / "systemd/user" / unit,
        "\n".join(lines).encode(),
        start=[[*control, "daemon-reload"], [*control, "enable", "--now", unit]],
        stop=[*control, "disable", "--now", unit],
    )


def _quoted(word: str) -> str:
    escapes = {"\\": "\\\\", '"': '\\"', "%": "%%", "\n": "\\n"}
    return f'"{word.translate(str.maketrans(escapes))}"'


def _launchd(command: list[str], env: dict[str, str], environ: Mapping[str, str]) -> Service:
    path = Path(environ["HOME"], "Library/LaunchAgents", f"{_NAME}.plist")
    agent = {
        "Label": _NAME,
        "ProgramArguments": command,
        "EnvironmentVariables": env,
        "RunAtLoad": True,
        "KeepAlive": {"SuccessfulExit": False},
        "AbandonProcessGroup": True,
    }
    domain = f"gui/{os.getuid()}"
    return Service(
        path,
        plistlib.dumps(agent),
        start=[["launchctl", "bootstrap", domain, str(path)]],
        stop=["launchctl", "bootout", f"{domain}/{_NAME}"],
    )


def _complaint(command: list[str]) -> str | None:
    try:
        done = subprocess.run(command, capture_output=True, text=True)
    except OSError as error:
        return error.strerror
    return (done.stderr.strip() or f"status {done.returncode}") if done.returncode else None
