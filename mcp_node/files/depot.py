"""The files that have come to this device: `files/<sending device>/<message id>/<name>`."""

import hashlib
import shutil
import time
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from mcp_node.files.parcels import Item, Manifest, Piece
from mcp_node.limits import MAIL_HISTORY_S
from mesh.errors import MeshError
from mesh.files import write_private
from mesh.names import fold

# What one device may have stored here, so that no member can fill the disk.
QUOTA_BYTES = 1 << 30
# An empty file takes room too.
LEAST_BYTES = 4096
NAME_BYTES = 200


class Depot:
    def __init__(self, home: Path) -> None:
        self._root = home / "files"

    def files(self, sender: str, message_id: str) -> list[str]:
        return sorted(map(str, (self._shelf(sender) / message_id).glob("*")))

    def receive(self, sender: str, piece: Piece) -> int | None:
        """Store a piece if it is the next. Returns how many bytes are here, or None for all."""
        folder = self._shelf(sender) / piece.message_id
        if folder.exists():
            return None
        # Its name has the size, so the quota counts it in full from the first piece on.
        partial = folder.with_suffix(f".{_cost(piece.manifest)}.part")
        if not partial.exists():
            self._check_quota(sender, piece.manifest)
            folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with partial.open("ab") as file:
            if file.tell() == piece.offset:
                file.write(piece.data[: max(0, piece.manifest.size - piece.offset)])
            if (held := file.tell()) < piece.manifest.size:
                return held
        try:
            self.unpack(sender, piece.message_id, piece.manifest, partial)
        finally:
            partial.unlink()
        return None

    def unpack(self, sender: str, message_id: str, manifest: Manifest, parcel: Path) -> None:
        """The folder appears with all its files, synced, or not at all."""
        folder = self._shelf(sender) / message_id
        staging = folder.with_suffix(".new")
        with parcel.open("rb") as source:
            if hashlib.file_digest(source, "sha256").hexdigest() != manifest.sha256:
                raise MeshError("damaged", "The files did not arrive as they were sent.")
            source.seek(0)
            staging.mkdir(mode=0o700, parents=True, exist_ok=True)
            for item, name in zip(manifest.items, safe_names(manifest.items), strict=True):
                write_private(staging / name, source.read(item.size))
        staging.rename(folder)

    def relabel(self, sender: str, old_id: str, message_id: str) -> None:
        (self._shelf(sender) / old_id).rename(self._shelf(sender) / message_id)

    def prune(self) -> None:
        """Files go when their message does."""
        for path in self._root.glob("*/*"):
            if path.stat().st_mtime < time.time() - MAIL_HISTORY_S:
                shutil.rmtree(path) if path.is_dir() else path.unlink()

    def _shelf(self, sender: str) -> Path:
        return self._root / hashlib.sha256(sender.encode()).hexdigest()[:16]

    def _check_quota(self, sender: str, manifest: Manifest) -> None:
        shelf = self._shelf(sender)
        used = sum(int(path.suffixes[0][1:]) for path in shelf.glob("*.part"))
        used += sum(max(path.lstat().st_size, LEAST_BYTES) for path in shelf.glob("*/*"))
        if used + _cost(manifest) > QUOTA_BYTES:
            raise MeshError("too_large", "This device holds too many files from the sender.")


def _cost(manifest: Manifest) -> int:
    return sum(max(item.size, LEAST_BYTES) for item in manifest.items)


def safe_names(items: list[Item]) -> Iterator[str]:
    """Names that are no path, option or hidden file, hold nothing that a shell would act on, and
    stay distinct on a disk that ignores letter case.
    """
    taken = set()
    for item in items:
        plain = "".join(
            c if c in ".-" or unicodedata.category(c)[0] in "LMN" else "_"
            for c in unicodedata.normalize("NFC", item.name)
        )
        # The end of a name says what kind of file it is.
        plain = plain.encode()[-NAME_BYTES:].decode(errors="ignore")
        name = first = plain if plain[0].isalnum() or plain[0] == "_" else f"_{plain}"
        number = 1
        while fold(name) in taken:
            number += 1
            name = f"{number}-{first}"
        taken.add(fold(name))
        yield name
