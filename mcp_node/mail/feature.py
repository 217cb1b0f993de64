"""Wires mail into the node."""

from mcp_node.agents.addresses import Addresses
from mcp_node.core import Core
from mcp_node.mail.exchange import Exchange
from mcp_node.mail.reading import Reading
from mcp_node.mail.returns import Returns
from mcp_node.mail.sending import Sending


def attach(node: Core) -> None:
    returns = node.provide(Returns(node.device, node.mail))
    exchange = Exchange(node.device, node.teams, node.mail, returns)
    reading = node.provide(Reading(node.store, node.conversations, node.mail))
    node.operations.add(Sending(node.device, node.agents, node.use(Addresses), node.mail))
    node.operations.add(reading)
    node.activity.sources.append(reading.log_entries)
    node.agents.greeters.append(lambda agent: {"unread": node.mail.unread_count(agent)})
    node.spawn(exchange.report_for_ever())
    node.every(1, returns.expire)
    node.every(3600, returns.prune)
