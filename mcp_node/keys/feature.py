"""Wires keys and membership into the node."""

import os

from mcp_node.control import Control
from mcp_node.core import Core
from mcp_node.keys.admitting import Admitting
from mcp_node.keys.backups import Backups
from mcp_node.keys.joining import Joining
from mcp_node.keys.own_key import OwnKey
from mcp_node.keys.peers import Peers
from mcp_node.keys.revoking import Revoking
from mcp_node.keys.unattended import UnattendedJoin


def attach(node: Core) -> None:
    device = node.device
    admitting = Admitting(device)
    for feature in (
        Joining(device, node.teams, node.use(Control)),
        admitting,
        Peers(device),
        Revoking(device, node.background),
        OwnKey(device),
        Backups(device, node.teams, node.home),
    ):
        node.operations.add(feature)
    node.status.append(admitting.status_fields)
    node.every(10, device.membership.keyring.retry_saving)

    invite = os.environ.pop("MESH_INVITE", "").strip()  # popped, so that no worker inherits it
    if invite and not device.membership.keyring.identity.has_joined:
        unattended = UnattendedJoin(device, node.teams, node.background, invite)
        node.problems.append(unattended.problems)
        node.starting.append(unattended.begin)
