"""The one place that wires a node together."""

import importlib
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from pydantic import BaseModel

from mcp_node.activity import Activity
from mcp_node.agents.conversations import Conversations
from mcp_node.agents.registry import Registry
from mcp_node.agents.teams import Teams
from mcp_node.background import Background
from mcp_node.control import Control
from mcp_node.core import Core
from mcp_node.home import Home
from mcp_node.hooks import Hooks
from mcp_node.mail.post import Post
from mcp_node.operations import Operations
from mcp_node.serve.http import HttpDoor
from mcp_node.serve.on_demand import McpOnDemand
from mcp_node.serve.rest import Rest
from mcp_node.serve.unix import UnixDoor
from mcp_node.settings import Settings
from mesh.device import Device, MeshSettings

# Models build their validators at first use. Most of the MCP SDK's never do, which saves 6 MB.
BaseModel.model_config["defer_build"] = True

# In order: a feature may `use` what an earlier one provides.
FEATURES = ("agents", "mail", "keys", "grants", "wake", "work", "context", "files", "jobs", "ui")


@asynccontextmanager
async def running_node(home: Home, settings: Settings) -> AsyncIterator[Control]:
    """A node that serves, until the block is left."""
    async with AsyncExitStack() as stack:
        device = await Device.open(Path(home.path), _mesh_settings(settings))
        stack.push_async_callback(device.close)
        node = _core(home, settings, device)
        stack.push_async_callback(node.background.close)
        await stack.enter_async_context(node.cleanup)

        http = node.provide(HttpDoor(Path(home.token)))
        mcp = McpOnDemand(node, http)
        Rest(node, http)
        control = node.provide(Control(node, http))
        node.operations.add(control)
        node.operations.add(node.activity)
        node.every(3600, node.operations.retries.prune)
        for name in FEATURES:
            importlib.import_module(f"mcp_node.{name}.feature").attach(node)
        settings.refuse_unknown_sections()

        port, chosen = settings.port("port")
        await stack.enter_async_context(http.serving(port, chosen=chosen))
        await device.start()
        for step in node.starting:
            await step()
        control.remember_ports()
        await stack.enter_async_context(UnixDoor(node, mcp).serving(home.socket))
        yield control


def _core(home: Home, settings: Settings, device: Device) -> Core:
    teams = Teams(Path(home.path), device)
    agents = Registry(device, teams)
    return Core(
        home=Path(home.path),
        settings=settings,
        device=device,
        store=device.store,
        operations=Operations(device.store),
        teams=teams,
        agents=agents,
        conversations=Conversations(device.store, agents),
        mail=Post(device, teams, agents),
        hooks=Hooks(),
        activity=Activity(),
        background=Background(),
        cleanup=AsyncExitStack(),
    )


def _mesh_settings(settings: Settings) -> MeshSettings:
    options = settings.options
    peer_port, chosen = settings.port("peer_port")
    return MeshSettings(
        name=options.device,
        listen=str(options.listen) if options.listen else None,
        peer_port=peer_port,
        peer_port_chosen=chosen,
        mdns=options.mdns,
    )
