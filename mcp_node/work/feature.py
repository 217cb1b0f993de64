"""Wires the board into a node."""

import time
from functools import partial

from mcp_node.agents.caller import Caller
from mcp_node.agents.model import Agent
from mcp_node.core import Core
from mcp_node.operations import Operation
from mcp_node.wake.mutes import Mutes
from mcp_node.work import audit
from mcp_node.work.board import Board
from mcp_node.work.broker import Broker
from mcp_node.work.checkouts import Checkouts
from mcp_node.work.claims import Claims
from mcp_node.work.desk import Desk
from mcp_node.work.guard import Guard
from mcp_node.work.handover import Handover
from mcp_node.work.journal import Journal
from mcp_node.work.keeper import Keeper
from mcp_node.work.leases import Leases
from mcp_node.work.overrides import Overrides
from mcp_node.work.peers import Peers
from mcp_node.work.plans import Plans
from mcp_node.work.reactions import Reactions
from mcp_node.work.state import Overview
from mcp_node.work.tasks import Tasks
from mcp_node.work.waiting import Waiting
from mesh.device import DeviceId

_BRANCH_POLL_S = 5
_TIDY_S = 3600


def attach(node: Core) -> None:
    desk = _desk(node)
    waiting = Waiting(desk, node.mail)
    reactions = Reactions(desk, node.mail, node.use(Mutes))
    guard = Guard(desk)
    for tools in (
        Tasks(desk),
        Claims(desk, waiting),
        Leases(desk, waiting),
        Plans(desk),
        Overview(desk),
        Overrides(desk),
        desk.checkouts,
        guard,
    ):
        node.operations.add(tools)
    node.provide(Handover(desk))

    node.operations.called.connect(partial(_called, desk))
    node.agents.greeters.append(desk.checkouts.greet)
    node.hooks.edit_guards.append(guard.check_edit)
    node.hooks.recaps.append(partial(_recap, desk))
    node.activity.sources.append(partial(audit.entries, desk))
    node.teams.sharing_changed.connect(desk.journal.follow_sharing)
    for team in node.teams.names():  # a crash can come between the list of teams and the board
        desk.journal.follow_sharing(team)

    desk.keeper.looked.connect(waiting.review)
    node.device.presence_changed.connect(lambda device: desk.keeper.stir())
    node.spawn(desk.keeper.run())
    node.every(_BRANCH_POLL_S, desk.checkouts.refresh_all)
    node.every(_TIDY_S, reactions.tidy)
    node.every(_TIDY_S, partial(desk.peers.forget_askers, partial(_devices_in, node)))


def _desk(node: Core) -> Desk:
    def active_at(agent_id: str) -> float:
        agent = node.agents.get(agent_id)
        return node.agents.last_seen_at(agent) if agent else 0

    device, clock, spawn = node.device, time.time, node.spawn
    board = node.provide(Board(node.store, node.teams.is_shared))
    journal = Journal(device, board, clock)
    peers = Peers(device, clock)
    devices_in = partial(_devices_in, node)
    broker = Broker(device, board, journal, peers, clock=clock, spawn=spawn, devices_in=devices_in)
    keeper = Keeper(board, journal, broker, clock=clock, spawn=spawn, active_at=active_at)
    checkouts = Checkouts(node.agents)
    return Desk(node.store, node.agents, board, journal, broker, keeper, peers, checkouts)


def _devices_in(node: Core, team: str) -> set[DeviceId]:
    return {agent.device for agent in node.agents.in_team(team)}


def _called(desk: Desk, caller: Caller, operation: Operation) -> None:
    if caller.known_agent:
        desk.noticed(caller.known_agent)


def _recap(desk: Desk, agent: Agent) -> str | None:
    held = [
        f"the claim on task {hold.task_id}" if hold.is_claim else f"lease {hold.id}"
        for hold in desk.held_by(agent)
    ]
    return f"You hold {', '.join(held[:20])}. get_project_state has the details." if held else None
