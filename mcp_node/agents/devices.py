"""Turning the name of a device that someone typed into a member, or into a helpful refusal."""

from mcp_node.validation import near_matches
from mesh.device import Device, Member
from mesh.errors import MeshError


def member_named(device: Device, name: str) -> Member:
    members = device.named(name)
    if len(members) == 1:
        return members[0]
    if members:
        choices = [member.name for member in members]
        raise MeshError(
            "ambiguous_device",
            f"Several devices are called {name!r}. Choose {' or '.join(choices)}.",
            suggestions=choices,
        )
    choices = near_matches(name, (member.name for member in device.members()))
    advice = f"Did you mean {' or '.join(choices)}?" if choices else "`mesh peer list` names them."
    raise MeshError(
        "unknown_device", f"No device is called {name!r}. {advice}", suggestions=choices
    )
