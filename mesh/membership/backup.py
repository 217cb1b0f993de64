"""A backup: the device's key, its roster and where its peers were, under a passphrase.

The file is one line that names the format, then what `crypto.phrases.lock` makes of the JSON.
"""

from pathlib import Path

from pydantic import Field

from mesh.crypto import PublicKey, SigningKey
from mesh.crypto.phrases import lock, unlock
from mesh.errors import MeshError
from mesh.files import write_private
from mesh.membership import files
from mesh.membership.keyring import Identity, StoredRoster
from mesh.membership.limits import MAX_BACKUP_BYTES
from mesh.roster import Roster

_MAGIC = b"teammesh backup "
_HEADER = _MAGIC + b"1\n"


class Backup(files.Stored):
    identity: Identity
    roster: StoredRoster | None
    addresses: dict[str, list[str]]
    kept_local: list[str] = Field(default_factory=list)
    """The names of what the layers above hide from the mesh. A new disk must hide them too."""

    @property
    def key(self) -> PublicKey:
        return SigningKey(self.identity.seed).public

    def verified_roster(self) -> Roster | None:
        return self.roster.verified() if self.roster else None

    def write(self, path: Path, passphrase: str) -> None:
        """Slow on purpose, like `read`: call it off the event loop."""
        if path.exists() and _start_of(path, len(_MAGIC)) not in (_MAGIC, b""):
            raise MeshError(
                "invalid_request", f"{path} exists and is not a backup. Choose another file."
            )
        write_private(path, _HEADER + lock(self.model_dump_json().encode(), passphrase))

    @classmethod
    def read(cls, path: Path, passphrase: str) -> "Backup":
        data = _start_of(path, MAX_BACKUP_BYTES)
        if not data.startswith(_MAGIC):
            raise MeshError("invalid_request", f"{path} is not a file that `mesh backup` wrote.")
        if not data.startswith(_HEADER):
            raise MeshError("newer_format", f"{path} is from a newer teammesh. Upgrade to use it.")
        return files.decode(unlock(data.removeprefix(_HEADER), passphrase), cls, path)


def _start_of(path: Path, size: int) -> bytes:
    if not path.is_file():
        raise MeshError("invalid_request", f"{path} is not a file. Check the path.")
    try:
        with path.open("rb") as file:
            return file.read(size)
    except OSError as error:
        raise MeshError("invalid_request", f"Cannot read {path}: {error.strerror}.") from error
