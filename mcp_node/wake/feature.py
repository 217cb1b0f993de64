"""Wires the hosts into the node."""

from mcp_node.core import Core
from mcp_node.install.survey import Surveyor
from mcp_node.wake.budget import Budget, WakeSettings
from mcp_node.wake.gates import Gates
from mcp_node.wake.mutes import Mutes
from mcp_node.wake.terminals import Terminals
from mcp_node.wake.waker import Waker


def attach(node: Core) -> None:
    settings = node.settings.section("wake", WakeSettings)
    terminals, budget, mutes = Terminals(node), Budget(node.store, settings), Mutes(node)
    waker = Waker(node, terminals, budget, mutes, settings.retry_after_s)
    node.operations.add(Gates(node, terminals, waker, budget, mutes))
    node.operations.add(node.provide(mutes))
    node.operations.add(Surveyor(node))
    node.problems.append(waker.problems)
