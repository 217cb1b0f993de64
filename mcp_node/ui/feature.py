"""Wires the dashboard into the node. It connects to no signal, so unopened it costs nothing."""

from mcp_node.core import Core
from mcp_node.mail.reading import Reading
from mcp_node.serve.http import HttpDoor
from mcp_node.ui.door import Door
from mcp_node.ui.history import History
from mcp_node.ui.picture import Picture


def attach(node: Core) -> None:
    node.operations.add(Door(node, node.use(HttpDoor)))
    node.operations.add(History(node.store, node.mail, node.use(Reading)))
    node.operations.add(Picture(node.device))
