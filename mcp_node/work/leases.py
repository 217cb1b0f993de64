"""Taking and giving back leases."""

import time
from functools import partial
from typing import Annotated

from pydantic import Field

from mcp_node.agents.caller import Caller
from mcp_node.agents.model import Agent
from mcp_node.operations import Args, Result, operation
from mcp_node.work import limits
from mcp_node.work.arbiter import Granted, Refused
from mcp_node.work.arguments import Reference, Several
from mcp_node.work.desk import Desk
from mcp_node.work.events import Closed, Hold, Party, new_id
from mcp_node.work.views import LeaseView, lease_view
from mcp_node.work.waiting import Waiting
from mesh.errors import MeshError

_HOLDERS_DESCRIBED = 3


class Reserve(Args):
    resources: Annotated[Several[str], Field(min_length=1)] = Field(
        description="path:GLOB from the repository's root, component:NAME, api:NAME, db:NAME"
    )
    ttl_s: float = Field(limits.DEFAULT_LEASE_S, ge=1, le=limits.LONGEST_LEASE_S)
    shared: bool = False
    task_id: Reference | None = Field(None, description="Free it with this task")


class Release(Args):
    lease_id: Reference | None = Field(None, description="Default: all of yours")


class Released(Result):
    released: list[str]


class Leases:
    def __init__(self, desk: Desk, waiting: Waiting) -> None:
        self._desk = desk
        self._waiting = waiting

    @operation(toolset="work")
    async def reserve_resources(self, caller: Caller, args: Reserve) -> LeaseView:
        """Lease what you will change, all or nothing. Your calls and edits renew it."""
        desk = self._desk
        agent, repository = await desk.checkouts.refresh(caller.agent)
        task = desk.task(agent.team, args.task_id) if args.task_id else None
        wanted = Hold(
            id=new_id("l"),
            holder=Party.of(agent),
            resources=desk.parse(agent, args.resources),
            repository=repository,
            shared=args.shared,
            task_id=args.task_id,
            priority=task.priority if task else 0,
            asked_at=time.time(),
            ttl_s=args.ttl_s,
        )
        held = self._leases_of(agent)
        if same := next((lease for lease in held if _terms(lease) == _terms(wanted)), None):
            renewal = {"ttl_s": args.ttl_s, "expires_at": None, "revision": same.revision + 1}
            wanted = same.model_copy(update=renewal)
        elif len(held) >= limits.MAX_LEASES:
            raise MeshError("too_large", f"You hold {len(held)} leases. Release some first.")

        outcome = await desk.broker.ask(agent.team, wanted, partial(self._act, caller, wanted))
        if isinstance(outcome, Refused):
            raise self._refusal(agent.team, wanted, outcome)
        return outcome

    @operation(toolset="work")
    def release_resources(self, caller: Caller, args: Release) -> Released:
        """Give leases back."""
        agent, desk = caller.agent, self._desk
        leases = [lease for lease in self._leases_of(agent) if args.lease_id in (None, lease.id)]
        if args.lease_id and not leases:
            self._explain_not_held(caller, args.lease_id)
        for lease in leases:
            desk.broker.end(agent.team, lease.holder, lease, "released")
        return Released(released=[lease.id for lease in leases])

    def _act(self, caller: Caller, wanted: Hold, verdict: Granted | Refused) -> LeaseView | Refused:
        agent, desk = caller.agent, self._desk
        desk.still_registered(agent)
        if isinstance(verdict, Refused):
            self._waiting.add(agent, wanted, verdict.holders)
            return verdict
        if wanted.task_id:
            desk.task(agent.team, wanted.task_id)
        if wanted.revision:
            # The lease may have ended, or been renewed, while we asked. What has ended stays so.
            current = desk.board.get(Hold, agent.team, wanted.id)
            anew = {"id": new_id("l"), "revision": 0, "was_firm": False}
            wanted = wanted.model_copy(update=_after(current.body) if current else anew)
        self._waiting.remove(agent, wanted)
        result = lease_view(desk, agent.team, desk.broker.grant(agent.team, wanted, verdict))
        caller.finish(result)
        return result

    def _leases_of(self, agent: Agent) -> list[Hold]:
        return [hold for hold in self._desk.held_by(agent) if not hold.is_claim]

    def _explain_not_held(self, caller: Caller, lease_id: str) -> None:
        desk, team = self._desk, caller.agent.team
        closing = desk.board.closing(team, lease_id) if lease_id.startswith("l-") else None
        entry = desk.board.get(Hold, team, lease_id)
        if closing and isinstance(closing.body, Closed):
            caller.notes.append(f"That lease had already ended ({closing.body.how}).")
        elif entry is None or entry.body.is_claim:
            raise MeshError(
                "unknown_lease", f"There is no lease {lease_id!r}. get_project_state lists them."
            )
        elif entry.body.holder != Party.of(caller.agent):
            raise MeshError(
                "not_allowed",
                f"That lease is {desk.address(entry.body.holder)}'s. Ask them to release it. "
                f"Your user can end it with: mesh leases break {lease_id}",
            )

    def _refusal(self, team: str, wanted: Hold, refused: Refused) -> MeshError:
        desk, described = self._desk, refused.holders[:_HOLDERS_DESCRIBED]
        reasons = [
            f"{desk.address(hold.holder)} holds "
            f"{', '.join(hold.touches(wanted.resources, wanted.repository)[:5])} "
            + (f"until {until}." if (until := desk.expiry(team, hold)) else "or is about to.")
            for hold in described
        ]
        return MeshError(
            "conflict",
            f"{' '.join(reasons)} Nothing was reserved. You will get a notice when it is free.",
            holders=desk.holders(refused.holders),
            leases=[lease_view(desk, team, hold).model_dump(mode="json") for hold in described],
        )


def _terms(lease: Hold) -> tuple[object, ...]:
    return set(lease.resources), lease.shared, lease.task_id, lease.repository.origin


def _after(current: Hold) -> dict[str, object]:
    return {"revision": current.revision + 1, "was_firm": current.was_firm}
