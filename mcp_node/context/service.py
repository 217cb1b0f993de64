"""What other features may ask about conversations."""

from pathlib import Path
from typing import NamedTuple

from mcp_node.context.holdings import Holdings
from mcp_node.context.models import SessionQuery
from mcp_node.context.reader.client import Reader
from mcp_node.context.reader.library import Library
from mesh.device import Member


class Located(NamedTuple):
    host: str
    session_id: str
    cwd: Path | None


class Context:
    def __init__(self, reader: Reader, holdings: Holdings) -> None:
        self._reader = reader
        self._holdings = holdings

    async def locate(self, session_id: str, asker: Member | None) -> Located:
        """Finds a conversation that `asker` may read, and logs that as a read. None is us."""
        session = await self._holdings.locate(SessionQuery(session_id=session_id, limit=1), asker)
        return Located(session.agent, session_id, Path(session.cwd) if session.cwd else None)

    async def mask(self, text: str) -> str:
        return await self._reader.ask(Library.mask, text)
