"""Wires conversations, briefs and handoffs into the node."""

import os

from mcp_node.context.briefs import Briefs
from mcp_node.context.consent import Consent
from mcp_node.context.handoff import Handoffs
from mcp_node.context.holdings import Holdings
from mcp_node.context.reader.catalog import Catalog
from mcp_node.context.reader.client import Reader
from mcp_node.context.service import Context
from mcp_node.context.sources import Sources
from mcp_node.context.succession import Succession
from mcp_node.context.team_tools import TeamTools
from mcp_node.context.tools import SessionTools
from mcp_node.core import Core
from mcp_node.grants import Grants

MEASURE_BRIEFS_S = 10


def attach(node: Core) -> None:
    reader, catalog = Reader(node.home), Catalog(os.environ)
    consent = Consent(node, node.use(Grants))
    briefs = Briefs(node, catalog)
    holdings = Holdings(node, reader, consent, briefs)
    sessions = SessionTools(node, Sources(node, holdings), consent)
    teams = TeamTools(node, reader, briefs, consent)
    succession = Succession(node)
    handoffs = Handoffs(node, reader, catalog, holdings, sessions, succession)

    for tools in (sessions, teams, handoffs):
        node.operations.add(tools)
    node.provide(Context(reader, holdings))
    node.agents.greeters.append(teams.digest)
    node.hooks.reminders.append(briefs.reminder)
    node.activity.sources.append(consent.log_entries)
    node.cleanup.push_async_callback(reader.close)

    node.every(MEASURE_BRIEFS_S, briefs.measure)
    node.every(60, reader.stop_if_idle)
    node.every(60, succession.settle)
    for chore in (
        reader.refresh_index,
        consent.prune,
        briefs.prune,
        succession.prune,
        handoffs.prune,
    ):
        node.every(3600, chore)
