"""How a command is declared, and what it is given to work with.

    @command("trace", "Show a message's journey", arg("message_id"), show=show_trace)
    def trace(cli: Cli, args: Namespace) -> Json:
        return cli.call("trace_message", message_id=args.message_id)

A command returns the JSON object that `--json` prints, and `show` prints that for a person. It
checks nothing that the node checks.
"""

import sys
from argparse import Namespace
from collections.abc import Callable
from typing import Any, NamedTuple

from mcp_node.cli.connection import Json, ask
from mcp_node.cli.output import say, style
from mcp_node.home import Home
from mesh.errors import MeshError

__all__ = ["AS_AGENT", "Cli", "Json", "Namespace", "UsageError", "arg", "command"]


class UsageError(MeshError):
    """The command was called wrongly: exit status 2."""

    def __init__(self, message: str) -> None:
        super().__init__("usage", message)


class Cli:
    def __init__(self, args: Namespace) -> None:
        self.home = Home()
        self.json: bool = args.json
        self.exit_status = 0
        self._args = args

    @property
    def interactive(self) -> bool:
        return not self.json and sys.stdin.isatty()

    def call(self, operation: str, /, **arguments: Any) -> Json:
        """Run an operation, starting the node if need be. Arguments that are None are left out."""
        return ask(self.home, {"operation": operation, "arguments": arguments})

    def act(self, tool: str, /, **arguments: Any) -> Json:
        """Run a mail tool as the agent that the `AS_AGENT` options name."""
        who = {"as_agent": True, "name": self._args.acting_as, "team": self._args.team}
        return ask(self.home, {"operation": tool, "arguments": arguments, "for_mail": True, **who})

    def peek(self, operation: str, /, timeout_s: float = 30, **arguments: Any) -> Json:
        """As `call`, but raise `NotRunning` rather than start the node."""
        hello = {"operation": operation, "arguments": arguments}
        return ask(self.home, hello, start=False, timeout_s=timeout_s)

    def progress(self, text: str) -> None:
        """Tell a person what is going on, on standard error."""
        if not self.json:
            say(style(text, "dim", sys.stderr), file=sys.stderr)

    def confirm(self, consequence: str) -> None:
        """Say what will happen, and go on only with the user's yes."""
        if not self.json:
            say(consequence, file=sys.stderr)
        if self._args.yes:
            return
        if not self.interactive:
            prefix = f"{consequence} " if self.json else ""
            raise MeshError("confirmation_needed", f"{prefix}Nothing was done. Add --yes to go on.")
        if self.answer("Go on? [y/N]").lower() not in ("y", "yes"):
            raise MeshError("cancelled", "Nothing was done.")

    def answer(self, question: str) -> str:
        print(question, end=" ", file=sys.stderr, flush=True)
        return sys.stdin.readline().strip()

    def secret(self, what: str) -> str:
        """Read a secret from a hidden prompt, or else from standard input."""
        if self.interactive:
            import getpass

            return getpass.getpass(f"{what}: ")
        if sys.stdin.isatty():
            raise UsageError(f"{what}: --json never prompts, so give it on standard input.")
        return self.read_input().strip()

    def read_input(self) -> str:
        try:
            return sys.stdin.buffer.read().decode("utf-8-sig")
        except UnicodeDecodeError:
            raise UsageError("Standard input is not UTF-8 text. Convert it first.") from None


class Argument(NamedTuple):
    names: tuple[str, ...]
    options: dict[str, Any]


def arg(*names: str, **options: Any) -> Argument:
    """The arguments of `argparse.ArgumentParser.add_argument`."""
    return Argument(names, options)


AS_AGENT = (
    arg(
        "--as",
        dest="acting_as",
        metavar="NAME",
        help="act as this agent (default: your login name)",
    ),
    arg("--team", help="default: the name of this repository or folder"),
)

Run = Callable[[Cli, Namespace], Json | None]


class Command(NamedTuple):
    name: str
    summary: str
    arguments: tuple[Argument, ...]
    example: str | None
    show: Callable[[Json], None] | None
    run: Run


COMMANDS: dict[str, Command] = {}


def command(
    name: str,
    summary: str,
    *arguments: Argument,
    example: str | None = None,
    show: Callable[[Json], None] | None = None,
) -> Callable[[Run], Run]:
    """Declare `mesh NAME`, of one word or two. The function's docstring is its longer help.

    A command that returns None has printed all that it has to say, also under `--json`.
    """

    def declare(run: Run) -> Run:
        COMMANDS[name] = Command(name, summary, arguments, example, show, run)
        return run

    return declare
