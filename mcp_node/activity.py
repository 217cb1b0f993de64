"""`mesh log`: who did what, merged from each feature's own records."""

from collections.abc import Callable, Iterable

from pydantic import Field

from mcp_node.agents.caller import Caller
from mcp_node.operations import Args, Result, operation
from mcp_node.validation import TeamName, Time


class Entry(Result):
    id: str
    """Unique among all entries, and the same each time that this one is listed."""
    at: Time
    team: str
    actor: str
    action: str
    text: str


Source = Callable[[str | None, int], Iterable[Entry]]
"""Given a team, or None for all, and a count: that many of the newest entries, in any order."""


class ReadLog(Args):
    team: TeamName | None = None
    limit: int = Field(50, ge=1, le=10_000)


class Log(Result):
    entries: list[Entry]


class Activity:
    def __init__(self) -> None:
        self.sources: list[Source] = []

    @operation(read_only=True)
    def read_log(self, caller: Caller, args: ReadLog) -> Log:
        """The newest things that this device has seen done, oldest first."""
        entries = [entry for source in self.sources for entry in source(args.team, args.limit)]
        return Log(entries=sorted(entries, key=lambda entry: entry.at)[-args.limit :])
