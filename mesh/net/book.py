"""The addresses known for each device, kept across restarts.

They have a file of their own, because a node that has lost its database needs them to get it back.
"""

import asyncio
import json
import logging
from collections.abc import Iterable
from pathlib import Path

from mesh.errors import MeshError
from mesh.files import write_private
from mesh.net import limits
from mesh.net.address import Address

log = logging.getLogger(__name__)

FORMAT = 1

SOURCES = ("worked", "user", "gossip", "tailscale")
"""In the order in which they are tried."""


class AddressBook:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._writable = True
        self._unsaved = False
        self._entries: dict[str, dict[str, list[Address]]] = {}
        try:
            self._load()
        except FileNotFoundError:
            pass
        except (OSError, ValueError, LookupError, TypeError, AttributeError, MeshError) as fault:
            log.warning("Ignoring %s, which cannot be read: %r", path, fault)

    def candidates(self, key: str) -> dict[Address, str]:
        found: dict[Address, str] = {}
        for source in SOURCES:
            for address in self._entries.get(key, {}).get(source, ()):
                found.setdefault(address, source)
        return found

    def note(self, key: str, addresses: Iterable[Address], source: str) -> bool:
        """Whether anything changed. What a user typed is added to; other sources replace."""
        before = self._entries.get(key, {}).get(source, [])
        kept = before if source == "user" else []
        after = list(dict.fromkeys([*addresses, *kept]))[: limits.MAX_ADDRESSES]
        if after != before:
            self._entries.setdefault(key, {})[source] = after
            self._save_soon()
        return after != before

    def _save_soon(self) -> None:
        # A device that joins learns where every member is in one turn of the loop.
        if self._writable and not self._unsaved:
            self._unsaved = True
            asyncio.get_running_loop().call_soon(self._save)

    def _save(self) -> None:
        self._unsaved = False
        document = json.dumps({"format": FORMAT, "devices": self._entries}, default=str, indent=1)
        try:
            write_private(self._path, document.encode())
        except (OSError, MeshError) as fault:
            log.warning("Cannot save the addresses of other devices: %s", fault)

    def _load(self) -> None:
        document = json.loads(self._path.read_bytes())
        if document["format"] > FORMAT:
            self._writable = False
            raise ValueError("a newer version of teammesh wrote it")
        self._entries = {
            key: {
                source: [Address.parse(text) for text in texts] for source, texts in entry.items()
            }
            for key, entry in document["devices"].items()
        }
