"""The entry point of `mesh`: find the command, run it, and print its result or its error."""

import argparse
import importlib
import json
import os
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import NoReturn

from mcp_node import __version__
from mcp_node.cli.command import COMMANDS, Cli, Command, UsageError
from mcp_node.cli.output import say, style, warn
from mesh.errors import MeshError

# The modules of `mcp_node.cli.commands`, in the order of `mesh --help`.
_GROUPS = "node demo membership peers keys mail work context grants jobs hosts ui".split()

_ABOUT = "Coding agents on different devices, working as one team."
_FIRST_STEPS = """\
First steps:
  mesh init NAME --invite   found a mesh, and invite a teammate
  mesh join CODE            join one
  mesh install              connect Claude Code, Codex, opencode and others

`mesh COMMAND --help` explains a command. Every command takes --json."""


def main() -> int:
    words = sys.argv[1:]
    try:
        return _run(words)
    except MeshError as error:
        if "--json" in words:
            print(json.dumps(error.as_json()))
        else:
            say(style("error:", "red", sys.stderr), error.message, file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as under `mesh log | head`; Python would complain again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141


def _run(words: list[str]) -> int:
    if words[:1] == ["hook"]:  # hosts wait for this at every prompt and edit
        from mcp_node.cli.hook import run_as_installed

        if (status := run_as_installed(words)) is not None:
            return status
    words = _tidied(words)
    if words[:1] == ["--version"]:
        print(
            json.dumps({"version": __version__}) if "--json" in words else f"teammesh {__version__}"
        )
        return 0
    found = _find(words)
    if found is None:
        return _explain(words)

    parser = _Parser(prog=f"mesh {found.name}")
    describe(parser, found)
    args = parser.parse_args(words[len(found.name.split()) :])
    cli = Cli(args)
    result = found.run(cli, args)
    if result is not None and cli.json:
        print(json.dumps(result))
    elif result is not None:
        if found.show:
            found.show(result)
        if note := result.get("note"):
            warn(note)
    return cli.exit_status


def _tidied(words: list[str]) -> list[str]:
    """With the command first, as people also write `mesh --json status` and `mesh help send`."""
    try:
        "".join(words).encode()
    except UnicodeEncodeError:
        raise UsageError("An argument is not UTF-8 text. Convert it first.") from None
    while words and words[0] in ("--json", "--yes") and set(words) - {"--json", "--yes"}:
        words = [*words[1:], words[0]]
    return [*words[1:], "--help"] if words[:1] == ["help"] else words


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.prog} --help`.")


def describe(parser: argparse.ArgumentParser, declared: Command) -> None:
    details = "\n".join(line.strip() for line in (declared.run.__doc__ or "").splitlines())
    parser.description = f"{declared.summary}.\n\n{details}".strip()
    parser.epilog = declared.example and f"example:\n  {declared.example}"
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.allow_abbrev = False
    for argument in declared.arguments:
        parser.add_argument(*argument.names, **argument.options)
    parser.add_argument("--json", action="store_true", help="print one JSON object, and never ask")
    parser.add_argument("--yes", action="store_true", help="answer a confirmation with yes")


def groups() -> Iterator[ModuleType]:
    """Import the modules of commands, one at a time, so that a caller can stop early."""
    for name in _GROUPS:
        yield importlib.import_module(f"mcp_node.cli.commands.{name}")


def _find(words: list[str]) -> Command | None:
    for _ in groups():
        if found := COMMANDS.get(" ".join(words[:2])) or COMMANDS.get("".join(words[:1])):
            return found
    return None


def _explain(words: list[str]) -> int:
    """Print the help that was asked for, or say that there is no such command."""
    named = [word for word in words if not word.startswith("-")]
    family = [each for each in COMMANDS.values() if named and each.name.startswith(f"{named[0]} ")]
    if not named:
        say(f"usage: mesh COMMAND [OPTIONS]\n\n{_ABOUT}")
        for group in groups():
            say(f"\n{(group.__doc__ or '').splitlines()[0].rstrip('.')}:")
            _list([each for each in COMMANDS.values() if each.run.__module__ == group.__name__])
        say(f"\n{_FIRST_STEPS}")
    elif family and len(named) == 1 and {"-h", "--help"} & set(words):
        _list(family)
    else:
        import difflib

        typed = " ".join(named[: 2 if family else 1])
        near = [each.name for each in family] or difflib.get_close_matches(typed, COMMANDS)
        advice = f"Try {', '.join(f'`mesh {n}`' for n in near)}." if near else "See `mesh --help`."
        raise UsageError(f"`mesh {typed}` is not a command. {advice}")
    return 0


def _list(commands: list[Command]) -> None:
    for each in commands:
        say(" ", style(each.name.ljust(21), "bold"), each.summary)
