"""What only a person may do: end somebody else's lease, claim or task."""

from collections.abc import Sequence

from mcp_node.agents.caller import Caller
from mcp_node.operations import Args, Result, operation
from mcp_node.system import login_name
from mcp_node.validation import near_matches
from mcp_node.work.arguments import Reference
from mcp_node.work.desk import Desk
from mcp_node.work.events import Closed, Hold, Party, Task
from mesh.errors import MeshError
from mesh.names import as_name


class EndOne(Args):
    id: Reference


class Ended(Result):
    id: str
    team: str
    holder: str | None = None


class Overrides:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk

    @operation()
    def break_lease(self, caller: Caller, args: EndOne) -> Ended:
        """End anybody's lease. Its holder is told."""
        leases = {e.body.id: e for e in self._desk.broker.live(None) if not e.body.is_claim}
        if (entry := leases.get(args.id)) is None:
            raise _unknown("lease", args.id, list(leases))
        return self._break(entry.team, entry.body, args.id)

    @operation()
    def release_task(self, caller: Caller, args: EndOne) -> Ended:
        """End anybody's claim on a task, which goes back to the queue. Its holder is told."""
        team, task = self._find_task(args.id)
        if (claim := self._desk.claims(team).get(task.id)) is None:
            raise MeshError("invalid_request", f"Nobody has claimed {task.id}. It is in the queue.")
        return self._break(team, claim, task.id)

    @operation()
    def cancel_task(self, caller: Caller, args: EndOne) -> Ended:
        """Take a task out of the queue. Whoever works on it or waits for it is told."""
        team, task = self._find_task(args.id)
        closing = Closed(id=task.id, how="cancelled", what=task.title)
        self._desk.journal.write(team, self._person(), closing)
        return Ended(id=task.id, team=team)

    def _break(self, team: str, hold: Hold, named: str) -> Ended:
        self._desk.broker.end(team, self._person(), hold, "broken")
        return Ended(id=named, team=team, holder=self._desk.address(hold.holder))

    def _person(self) -> Party:
        return Party(self._desk.journal.node.device, as_name(login_name()))

    def _find_task(self, task_id: str) -> tuple[str, Task]:
        tasks = {entry.body.id: entry for entry in self._desk.board.open(Task)}
        if (entry := tasks.get(task_id)) is None:
            raise _unknown("task", task_id, list(tasks))
        return entry.team, entry.body


def _unknown(kind: str, typed: str, known: Sequence[str]) -> MeshError:
    near = near_matches(typed, known)
    advice = f"Did you mean {near[0]}?" if near else f"`mesh {kind}s` lists them."
    return MeshError(f"unknown_{kind}", f"There is no open {kind} {typed!r}. {advice}")
