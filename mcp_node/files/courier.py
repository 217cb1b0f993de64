"""Carries parcels to other devices piece by piece, and takes in theirs."""

import asyncio
import logging
from collections import defaultdict
from pathlib import Path

from mcp_node.core import Core
from mcp_node.files.depot import Depot
from mcp_node.files.parcels import PIECE_BYTES, Manifest, Piece
from mcp_node.mail.returns import Returns
from mesh.device import DeviceId, Member
from mesh.errors import MeshError
from mesh.store import Row

logger = logging.getLogger(__name__)

_PIECES = "files.piece"
_PIECE_TIMEOUT_S = 60
_SCHEMA = [
    """
    CREATE TABLE parcels (
        message_id TEXT PRIMARY KEY,
        device TEXT NOT NULL,
        file TEXT NOT NULL,
        manifest TEXT NOT NULL
    );
    """
]
# Errors that trying again will not cure, each in our own words: a notice never quotes a peer.
_FINAL = {
    "not_allowed": "the team is local to one of the two devices",
    "too_large": "its device has no room left for files from this one",
    "invalid_request": "its device did not understand the transfer",
    "damaged": "the files were damaged on the way",
    "lost": "the copy that waited on this device is gone",
}


class Courier:
    def __init__(self, node: Core, depot: Depot) -> None:
        self._node = node
        self._store = node.store
        self._depot = depot
        self._carrying: set[DeviceId] = set()
        self._receiving: dict[DeviceId, asyncio.Lock] = defaultdict(asyncio.Lock)
        self.outbox = node.home / "outbox"
        self._store.migrate("files", _SCHEMA)
        self._clear_outbox()
        node.device.on_call(_PIECES, self._receive)
        node.device.presence_changed.connect(lambda _: self.carry_waiting())

    def take(self, message_id: str, device: DeviceId, parcel: Path, manifest: Manifest) -> None:
        """In the transaction that files the held letter."""
        self._store.execute(
            "INSERT INTO parcels VALUES (?, ?, ?, ?)",
            (message_id, device, parcel.name, manifest.model_dump_json()),
        )
        self._store.after_commit(self.carry_waiting)

    def carry_waiting(self) -> None:
        for (device,) in self._store.all("SELECT DISTINCT device FROM parcels"):
            if device not in self._carrying:
                self._carrying.add(device)
                self._node.spawn(self._carry_to(device))

    async def _carry_to(self, device: DeviceId) -> None:
        query = "SELECT * FROM parcels WHERE device = ? ORDER BY rowid LIMIT 1"
        try:
            while parcel := self._store.one(query, (device,)):
                failure = await self._carry(parcel)
                with self._store.transaction():
                    self._finish(parcel["message_id"], failure)
                await self._store.synced()
                (self.outbox / parcel["file"]).unlink(missing_ok=True)
        except MeshError as error:
            if error.code != "unreachable":
                logger.warning("files must wait: %s", error.message)
        finally:
            self._carrying.discard(device)

    async def _carry(self, parcel: Row) -> str | None:
        """Returns why the parcel can never arrive, if so."""
        message_id, manifest = (
            parcel["message_id"],
            Manifest.model_validate_json(parcel["manifest"]),
        )
        piece = Piece(message_id=message_id, manifest=manifest, offset=0, data=b"")
        try:
            # It may be withdrawn, expire or lose its recipient at any point.
            while self._held(message_id):
                if not self._node.teams.is_shared(manifest.team):
                    return _FINAL["not_allowed"]
                reply = await self._node.device.call(
                    parcel["device"], _PIECES, piece.pack(), timeout_s=_PIECE_TIMEOUT_S
                )
                if not reply:
                    break
                held = int.from_bytes(reply[:4])
                if held >= manifest.size or (piece.data and held <= piece.offset):
                    raise MeshError("stalled", "The recipient did not take the last piece.")
                with (self.outbox / parcel["file"]).open("rb") as file:
                    file.seek(held)
                    piece.offset, piece.data = held, file.read(PIECE_BYTES)
                if not piece.data:
                    return _FINAL["lost"]
        except FileNotFoundError:
            return _FINAL["lost"]
        except MeshError as error:
            if error.code not in _FINAL:
                raise
            return _FINAL[error.code]
        return None

    def _finish(self, message_id: str, failure: str | None) -> None:
        self._store.execute("DELETE FROM parcels WHERE message_id = ?", (message_id,))
        if failure:
            self._node.use(Returns).give_up(self._held(message_id), "failed", failure)
        elif self._held(message_id):
            self._node.mail.release(message_id)

    def _held(self, message_id: str) -> list[Row]:
        copies = self._node.mail.mailboxes.copies_of(message_id)
        return [copy for copy in copies if copy["status"] == "queued"]

    async def _receive(self, sender: Member, payload: bytes) -> bytes:
        """The reply is how many bytes are here, or empty once the files are."""
        try:
            piece = Piece.unpack(payload)
        except ValueError:
            raise MeshError("invalid_request", "The piece is malformed.") from None
        if not self._node.teams.is_shared(piece.manifest.team):
            raise MeshError("not_allowed", "The team is local to this device.")
        try:
            async with self._receiving[sender.id]:
                held = await asyncio.to_thread(self._depot.receive, sender.id, piece)
        except OSError as error:
            raise MeshError(
                "storage_unavailable", f"Cannot store files: {error.strerror}."
            ) from error
        return b"" if held is None else held.to_bytes(4)

    def _clear_outbox(self) -> None:
        """A crash may have left the copy of a send that never returned."""
        wanted = {row[0] for row in self._store.all("SELECT file FROM parcels")}
        for file in self.outbox.glob("*"):
            if file.name not in wanted:
                file.unlink()
