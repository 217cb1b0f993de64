"""Wires jobs into the node."""

import os

from mcp_node.core import Core
from mcp_node.jobs.access import Access
from mcp_node.jobs.dispatcher import Dispatcher
from mcp_node.jobs.door import Door
from mcp_node.jobs.journal import Journal
from mcp_node.jobs.limits import JobSettings
from mcp_node.jobs.oversight import Oversight
from mcp_node.jobs.results import Results
from mcp_node.jobs.routes import Routes
from mcp_node.jobs.runner import Runner
from mcp_node.jobs.serving import Serving
from mcp_node.jobs.tools import JobTools
from mcp_node.jobs.views import Views
from mcp_node.jobs.worker import Workers


def attach(node: Core) -> None:
    settings = node.settings.section("jobs", JobSettings)
    journal = node.provide(Journal(node.store, node.device.id))
    # A service manager may set no HOME, under which the hosts keep their settings.
    environ = {"HOME": os.path.expanduser("~"), **os.environ}
    routes = Routes(environ)
    access = Access(node, settings, routes, environ)
    workers = Workers(node, settings, journal, routes, access, Door(node, journal, access))
    runner = Runner(node, settings, journal, workers)
    serving = Serving(node, journal, routes, access, runner)
    dispatcher = Dispatcher(node, journal, routes, access, runner)
    workers.dismissed.connect(dispatcher.cancel_children)

    views = Views(node.agents, journal, routes)
    tools = JobTools(node, journal, dispatcher, Results(node, journal), views)
    node.operations.add(tools)
    node.operations.add(Oversight(journal, views, tools))

    runner.recover()
    serving.cancel_ungranted()
    node.spawn(runner.run_for_ever())
    node.every(3600, journal.prune)
    node.every(3600, workers.tidy)
