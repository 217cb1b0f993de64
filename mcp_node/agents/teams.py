"""Which of this device's teams the rest of the mesh may see.

The list is a file of its own, outside the database: losing the database must not share a team
that its user kept local.
"""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from mesh.device import Device
from mesh.errors import MeshError
from mesh.files import write_private
from mesh.names import fold
from mesh.signals import Signal


class _Team(BaseModel):
    name: str
    shared_with: str | None
    """The id of the mesh, so that a team is local again in any other."""


class _File(BaseModel):
    version: Literal[1] = 1
    teams: dict[str, _Team] = {}


class Teams:
    def __init__(self, home: Path, device: Device) -> None:
        self._path = home / "teams.json"
        self._device = device
        self._file = self._load()
        self.sharing_changed: Signal[[str]] = Signal()
        """With the team's name, in a transaction. Publish what it has, or withdraw it."""
        self._announced_for = self._mesh
        device.members_changed.connect(self._share_again)

    def names(self) -> list[str]:
        """The teams that have had an agent on this device."""
        return [team.name for team in self._file.teams.values()]

    def is_shared(self, name: str) -> bool:
        """A team that is new to this device is shared if the device is in a mesh."""
        team, mesh = self._file.teams.get(fold(name)), self._device.mesh
        return mesh is not None and (team is None or team.shared_with == mesh.id)

    def note(self, name: str) -> None:
        if fold(name) not in self._file.teams:
            self._save(_Team(name=name, shared_with=self._mesh))

    def set_shared(self, name: str, shared: bool) -> None:
        if shared and self._mesh is None:
            raise MeshError(
                "not_in_mesh",
                "This device is in no mesh, so there is nobody to share with. "
                "Run `mesh init NAME` or `mesh join CODE` first.",
            )
        with self._device.store.transaction():
            self._save(_Team(name=name, shared_with=self._mesh if shared else None))
            self.sharing_changed.emit(name)

    def _share_again(self) -> None:
        """A device that returns to a mesh has withdrawn all that it had shared with it."""
        if self._announced_for != self._mesh:
            with self._device.store.transaction():
                for name in filter(self.is_shared, self.names()):
                    self.sharing_changed.emit(name)
            self._announced_for = self._mesh

    @property
    def _mesh(self) -> str | None:
        return self._device.mesh.id if self._device.mesh else None

    def _load(self) -> _File:
        if not self._path.exists():
            return _File()
        try:
            return _File.model_validate_json(self._path.read_bytes())
        except ValidationError:
            raise MeshError(
                "storage_unavailable",
                f"{self._path} is damaged, or from a newer teammesh. Upgrade, or delete it and "
                "run `mesh team local NAME` for each team that must stay on this device.",
            ) from None

    def _save(self, team: _Team) -> None:
        changed = _File(teams={**self._file.teams, fold(team.name): team})
        write_private(self._path, changed.model_dump_json(indent=2).encode())
        self._file = changed
