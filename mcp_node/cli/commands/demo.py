"""A first look."""

from mcp_node.cli.command import Cli, Json, Namespace, command


@command("demo", "Watch three throw-away devices join, mail and revoke")
def demo(cli: Cli, args: Namespace) -> Json:
    """They are real nodes on loopback, in a temporary folder. Your own node is not touched."""
    from mcp_node.demo.story import tell  # every command imports this module

    return tell(quietly=cli.json)
