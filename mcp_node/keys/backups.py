"""Saving this device's identity to a file, and taking it up again."""

import asyncio
from pathlib import Path
from typing import Annotated

from pydantic import StringConstraints

from mcp_node.agents.caller import Caller
from mcp_node.agents.teams import Teams
from mcp_node.grants import GRANTS_FILE
from mcp_node.keys.consent import Irreversible
from mcp_node.operations import Args, Result, operation
from mesh.device import Device
from mesh.membership import (
    Backup,
    name_of,
)
from mesh.names import fold

_SHORT_PASSPHRASE = 12


class BackupFile(Args):
    path: Path
    passphrase: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class Restoration(BackupFile, Irreversible):
    pass


class BackupContent(Result):
    path: str
    key: str
    device: str | None
    mesh: str | None


class Backups:
    def __init__(self, device: Device, teams: Teams, home: Path) -> None:
        self._teams = teams
        self._home = home
        self._membership = device.membership

    @operation()
    async def write_backup(self, caller: Caller, args: BackupFile) -> BackupContent:
        """Write this device's key, roster and peers' addresses to a file, under a passphrase."""
        if len(args.passphrase) < _SHORT_PASSPHRASE:
            caller.notes.append(
                "That passphrase is short, and it guards this device's key. Prefer several words."
            )
        local = [name for name in self._teams.names() if not self._teams.is_shared(name)]
        backup = self._membership.back_up(local)
        await asyncio.to_thread(backup.write, args.path, args.passphrase)
        return _content(args.path, backup)

    @operation()
    async def restore_backup(self, caller: Caller, args: Restoration) -> BackupContent:
        """Become the device in a backup."""
        backup = await asyncio.to_thread(Backup.read, args.path, args.passphrase)
        content = _content(args.path, backup)
        self._membership.succession.check_restorable(backup)
        args.confirm(
            f"This device becomes {content.device} of {content.mesh}." if content.mesh else "",
            "The backup's key replaces the present one, and grants and invites are dropped. "
            "The device that made the backup must not run any more.",
        )
        (self._home / GRANTS_FILE).unlink(missing_ok=True)
        known = set(map(fold, self._teams.names()))
        for team in backup.kept_local:
            if fold(team) not in known:
                self._teams.set_shared(team, False)
        self._membership.restore(backup)
        return content


def _content(path: Path, backup: Backup) -> BackupContent:
    roster = backup.verified_roster()
    return BackupContent(
        path=str(path),
        key=backup.key.text,
        device=name_of(roster, backup.key) if roster else None,
        mesh=roster.name if roster else None,
    )
