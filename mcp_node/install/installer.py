"""`mesh install` and `mesh uninstall`. A host's files are all changed, or none of them."""

import json
import subprocess
import tomllib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from mcp_node import hosts
from mcp_node.home import Home
from mcp_node.install.files import Backups, UserFile, as_text
from mcp_node.install.parts import Part, Server, Settings, SharedServer
from mcp_node.install.target import Target
from mesh.errors import MeshError


@dataclass
class Change:
    file: UserFile
    content: bytes | None
    parts: list[Part]


def found_hosts(target: Target) -> list[str]:
    """Those whose program is on the PATH, or that have left their folder, as desktop apps do."""
    return [
        host
        for host in hosts.NAMES
        if target.can_run(hosts.package(host).PROGRAM)
        or hosts.package(host).folder(target.environ).is_dir()
    ]


def wiring(host: str) -> ModuleType:
    module = hosts.facet(host, "wiring")
    assert module
    return module


class Installer:
    def __init__(self, target: Target, home: Home) -> None:
        self._target = target
        self._home = home
        self._backups = Backups(Path(home.path))

    def plan(self, host: str, *, remove: bool = False) -> list[Change]:
        by_file: dict[Path, list[Part]] = defaultdict(list)
        for part in wiring(host).parts(self._target):
            by_file[part.path].append(part)
        changes = []
        for path, parts in by_file.items():
            with _naming(path):
                file = UserFile(path)
                self._check_inside_project(file)
                if remove and not _is_wired(parts, file.text):
                    continue
                text = _without(parts, file.text) if remove else _with(parts, file.text)
                if text != file.text:
                    file.check_writable()
                    original = self._original(file, parts) if remove else None
                    content = file.encoded(text) if original is None else original
                    changes.append(Change(file, content, parts))
        return changes

    def apply(self, change: Change) -> Path | None:
        """Make the change, and return the backup of what was there."""
        self._home.create()
        with _naming(change.file.path):
            backup = self._backups.keep(change.file)
            match change.parts:
                case [SharedServer() as part] if self._change_through_host(part, change):
                    pass
                case _:
                    change.file.write(change.content)
        return backup

    def older_servers(self, host: str) -> list[str]:
        warnings = []
        for part in wiring(host).parts(self._target):
            if isinstance(part, Server):
                with _naming(part.path):
                    names = part.older_servers(UserFile(part.path).text)
                warnings += [
                    f"{part.path} still has the server {name!r}, whose tool names clash with "
                    "ours. Remove it there."
                    for name in names
                ]
        return warnings

    def _original(self, file: UserFile, parts: list[Part]) -> bytes | None:
        """The file as it was before the install, if nothing else has changed it since."""
        for saved in self._backups.newest_first(file):
            text = as_text(saved)
            if _with(parts, text) == file.text and not _is_wired(parts, text):
                return saved
        return None

    def _check_inside_project(self, file: UserFile) -> None:
        # A repository that someone else wrote could link its config to any file of the user's.
        project = self._target.project
        if project and not file.real.is_relative_to(project.resolve()):
            raise ValueError("it is a link to a place outside the repository")

    def _change_through_host(self, part: SharedServer, change: Change) -> bool:
        """False if the host's program is absent, or might not keep what is in the file."""
        if not self._target.can_run(part.adder[0]):
            return False
        try:
            json.loads((change.file.saved or b"{}").decode())
        except ValueError:
            return False
        old, new = (
            part.document(text).get(part.keys)
            for text in (change.file.text, as_text(change.content or b""))
        )
        if old:
            self._run(part.remover)
        if new:
            self._run([*part.adder, json.dumps(new)])
        return True

    def _run(self, command: list[str]) -> None:
        options: dict[str, Any] = {
            "stdin": subprocess.DEVNULL,
            "capture_output": True,
            "text": True,
        }
        done = subprocess.run(command, env=self._target.environ, timeout=60, **options)
        if done.returncode:
            raise ValueError(f"`{' '.join(command[:3])}` failed: {done.stderr.strip()}")


def _with(parts: list[Part], text: str) -> str:
    return reduce(lambda so_far, part: part.add(so_far), parts, text)


def _without(parts: list[Part], text: str) -> str:
    return reduce(lambda so_far, part: part.take_out(so_far), reversed(parts), text)


def _is_wired(parts: list[Part], text: str) -> bool:
    return _without([part for part in parts if not isinstance(part, Settings)], text) != text


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, OSError, RuntimeError, subprocess.TimeoutExpired) as error:
        cause = getattr(error, "strerror", None) or error
        if isinstance(error, json.JSONDecodeError | tomllib.TOMLDecodeError):
            cause = f"it cannot be parsed ({error})"
        raise MeshError(
            "invalid_config", f"{path} was left as it is: {cause}. Put that right, and try again."
        ) from None
