"""The dashboard and the shell."""

import argparse
import os

from mcp_node.cli.command import COMMANDS, Cli, Json, Namespace, arg, command
from mcp_node.cli.output import say, style


def show_link(link: Json) -> None:
    say(
        "The dashboard is opening in your browser. If it does not, use this link:"
        if link["opened"]
        else "Open this link in a browser on this device:"
    )
    say(" ", style(link["url"], "cyan"))
    say(style(f"It works once, within {link['expires_in_s'] // 60} minutes.", "dim"))


@command(
    "ui",
    "Open the dashboard in a browser",
    arg("--no-open", action="store_true", help="only print the link"),
    example="mesh ui --no-open",
    show=show_link,
)
def ui(cli: Cli, args: Namespace) -> Json:
    """It shows devices, agents, mail, work and jobs, live. The link works once, and that browser
    then stays in until the node stops.
    """
    link = cli.call("dashboard_link")
    return link | {"opened": cli.interactive and not args.no_open and _browse(link["url"])}


def _browse(url: str) -> bool:
    import webbrowser

    # With TERM set and no screen, Python would start a text browser, which cannot run the page.
    os.environ.pop("TERM", None)
    return webbrowser.open(url)


@command(
    "completion",
    "Print a script that completes commands in your shell",
    arg("shell", choices=("bash", "zsh", "fish"), help="the shell to write it for"),
    example='eval "$(mesh completion bash)"',
    show=lambda result: print(result["script"]),
)
def completion(cli: Cli, args: Namespace) -> Json:
    """Put the example in ~/.bashrc, or with zsh in ~/.zshrc after compinit. For fish, put
    `mesh completion fish | source` in ~/.config/fish/config.fish.
    """
    import shtab

    return {"shell": args.shell, "script": shtab.complete(_whole_parser(), args.shell)}


def _whole_parser() -> argparse.ArgumentParser:
    """Every command in one tree. Running a command builds only its own parser, to start fast."""
    from mcp_node.cli.main import describe, groups

    list(groups())
    root = argparse.ArgumentParser(prog="mesh")
    root.add_argument("--version", action="store_true", help="print the version")
    parsers = {"": root}
    branches = {}
    for name in sorted({*COMMANDS, *(name.split()[0] for name in COMMANDS)}):
        parent, _, word = name.rpartition(" ")
        if parent not in branches:
            branches[parent] = parsers[parent].add_subparsers()
        family = ", ".join(other.split()[1] for other in COMMANDS if other.startswith(f"{name} "))
        declared = COMMANDS.get(name)
        parsers[name] = branches[parent].add_parser(
            word, help=declared.summary if declared else family
        )
        if declared:
            describe(parsers[name], declared)
    return root
