"""The grants that are in force.

They are a file of their own, synced on each change and left out of backups. So neither a power
cut nor a restored database brings back what the owner has denied.
"""

from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, ValidationError

from mesh.device import Device, DeviceId, Member
from mesh.errors import MeshError
from mesh.files import write_private
from mesh.names import fold
from mesh.signals import Signal

GRANTS_FILE = "grants.json"

Right = Literal["read", "run"]


class Folder(NamedTuple):
    path: Path
    write: bool


class Grant(BaseModel):
    model_config = ConfigDict(frozen=True)

    device: DeviceId
    key: str
    """The device's key at the time. A replaced key may have been stolen, and inherits nothing."""
    right: Right
    scope: str
    """A team for `read`. For `run`, a folder with no symlink in its path."""
    write: bool = False
    granted_at: float

    def same_as(self, other: "Grant") -> bool:
        spelt = fold if self.right == "read" else str
        ours = self.key, self.right, spelt(self.scope)
        return ours == (other.key, other.right, spelt(other.scope))


class _File(BaseModel):
    version: Literal[1] = 1
    grants: list[Grant] = []


class Grants:
    def __init__(self, home: Path, device: Device) -> None:
        self._path = home / GRANTS_FILE
        self._device = device
        self._grants = self._load()
        self.ended: Signal[[DeviceId]] = Signal()
        """One of that device's grants has just ended or narrowed."""
        device.members_changed.connect(self._drop_void)
        self._drop_void()

    def all(self) -> list[Grant]:
        return [grant for grant in self._grants if self._holds(grant)]

    def may_read(self, member: Member, team: str) -> bool:
        return any(fold(grant.scope) == fold(team) for grant in self.of(member, "read"))

    def folders(self, member: Member) -> list[Folder]:
        """Where a device may run agents."""
        return [Folder(Path(grant.scope), grant.write) for grant in self.of(member, "run")]

    def of(self, member: Member, right: Right) -> list[Grant]:
        return [grant for grant in self.all() if grant.key == member.key and grant.right == right]

    def add(self, new: Grant) -> None:
        replaced = [grant for grant in self._grants if grant.same_as(new)]
        self._save([*(grant for grant in self._grants if grant not in replaced), new])
        if any(grant.write > new.write for grant in replaced):
            self.ended.emit(new.device)

    def remove(self, ending: list[Grant]) -> None:
        if ending:
            self._save([grant for grant in self._grants if grant not in ending])
        for device in {grant.device for grant in ending}:
            self.ended.emit(device)

    def _holds(self, grant: Grant) -> bool:
        member = self._device.member(grant.device)
        return member is not None and member.key == grant.key

    def _drop_void(self) -> None:
        self.remove([grant for grant in self._grants if not self._holds(grant)])

    def _load(self) -> list[Grant]:
        try:
            return _File.model_validate_json(self._path.read_bytes()).grants
        except FileNotFoundError:
            return []
        except ValidationError:
            raise MeshError(
                "storage_unavailable",
                f"{self._path} is damaged, or from a newer teammesh. Upgrade, or delete it and "
                "give the grants again with `mesh allow`.",
            ) from None

    def _save(self, grants: list[Grant]) -> None:
        write_private(self._path, _File(grants=grants).model_dump_json(indent=2).encode())
        self._grants = grants
