"""Which conversations there are on this device, across all hosts."""

from collections.abc import Mapping
from operator import attrgetter
from typing import NamedTuple

from mcp_node import hosts
from mcp_node.hosts.transcripts import Stored, Transcripts
from mcp_node.hosts.transcripts.lines import COMPRESSED_SUFFIX


class Survey(NamedTuple):
    sessions: list[Stored]  # newest first
    unreadable: dict[str, str]  # by host: why its store could not be read


class Catalog:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self.readers: dict[str, Transcripts] = {
            host: module.READER(environment) for host, module in hosts.facets("transcripts").items()
        }
        self._found: list[Stored] = []
        self._newest_first: list[Stored] = []
        self._by_id: dict[str, Stored] = {}

    def survey(self) -> Survey:
        found: list[Stored] = []
        unreadable = {}
        for host, reader in self.readers.items():
            try:
                found += reader.scan()
            except OSError as error:
                unreadable[host] = str(error)
        if found != self._found:
            # A conversation that was moved to another folder may have left an older copy behind.
            oldest_first = sorted(found, key=attrgetter("modified_ns"))
            self._found, self._by_id = found, {stored.id: stored for stored in oldest_first}
            self._newest_first = [s for s in reversed(oldest_first) if self._by_id[s.id] is s]
        return Survey(self._newest_first, unreadable)

    def find(self, session_id: str) -> Stored | None:
        """Ids are only ever compared with those found in the stores. None becomes a path."""
        known = self._by_id.get(session_id)
        # A compressed file stays behind for a while when its conversation is taken up again.
        settled = known and not known.path.endswith(COMPRESSED_SUFFIX)
        if known and settled and (current := self.readers[known.host].refresh(known)):
            return current
        self.survey()
        return self._by_id.get(session_id)

    def size(self, session_id: str) -> int | None:
        try:
            stored = self.find(session_id)
            return self.readers[stored.host].size(stored) if stored else None
        except OSError:
            return None
