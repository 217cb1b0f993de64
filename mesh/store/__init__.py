"""The device's one SQLite database, and the only code that opens it."""

from mesh.store.batches import Batches
from mesh.store.database import Database, Row
from mesh.store.store import Store

__all__ = ["Batches", "Database", "Row", "Store"]
