"""Wires the agents' own operations into the node."""

from mcp_node.agents.addresses import Addresses
from mcp_node.agents.tools import AgentTools
from mcp_node.core import Core


def attach(node: Core) -> None:
    node.provide(Addresses(node.device, node.teams, node.agents))
    node.operations.add(AgentTools(node.device, node.teams, node.agents, node.conversations))
    node.spawn(node.conversations.settle_after_restart())
