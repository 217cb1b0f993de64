"""The board's events as lines of `mesh log`. Each was verified against its device's signature."""

from mcp_node.activity import Entry
from mcp_node.work.desk import Desk
from mcp_node.work.events import Closed, Conflict, Event, Hold, Plan, Progress, Task

_NOUNS = {"t": "task", "k": "claim", "l": "lease", "p": "plan", "c": "conflict"}


def entries(desk: Desk, team: str | None, count: int) -> list[Entry]:
    found = []
    for event, actor, signer in desk.board.history(team, count):
        action, text = _describe(desk, event)
        if event.restated:
            text += f" (on the word of {desk.device_names([signer])[0]})"
        found.append(
            Entry(id=event.id, at=event.at, team=event.team, actor=actor, action=action, text=text)
        )
    return found


def _describe(desk: Desk, event: Event) -> tuple[str, str]:
    match body := event.body:
        case Task():
            return "task_amended" if body.revision else "task_created", f"{body.id}: {body.title}"
        case Hold() if body.is_claim:
            return "task_claimed", f"{body.task_id} ({body.strength})"
        case Hold():
            action = "lease_renewed" if body.revision else "lease_granted"
            return action, f"{body.id}: {', '.join(body.resources)} ({body.strength})"
        case Plan():
            return "plan_published", f"{body.id}: {body.summary}"
        case Conflict():
            sides = f"{desk.address(body.first)} and {desk.address(body.second)}"
            return "conflict_raised", f"{body.id}: {sides} on {', '.join(body.resources)}"
        case Progress():
            lists = {"commits": body.commits, "tests": body.tests, "blockers": body.blockers}
            details = [f"{name}: {', '.join(items)}" for name, items in lists.items() if items]
            task = f"{body.id}: " if body.id.startswith("t-") else ""
            return "progress_reported", task + "; ".join([body.summary, *details])
        case Closed():
            text = ": ".join(filter(None, [body.id, body.what, body.summary]))
            return f"{_NOUNS.get(body.id[0], 'subject')}_{body.how}", text
