"""Writes docs/tools.md and docs/cli.md: `python -m tests.manual.reference`."""

import argparse
import importlib
import inspect
import json
import pkgutil
import tempfile
from pathlib import Path
from typing import get_args, get_type_hints

from pydantic import BaseModel
from typing_extensions import is_typeddict

import mcp_node
from mcp_node.cli.command import COMMANDS
from mcp_node.cli.main import groups
from mcp_node.limits import DEFAULT_WAIT_S, MAX_RESULT_CHARACTERS
from mcp_node.operations import declared
from mcp_node.serve.tools import TOOLSETS, input_schema
from tests.support.nodes import Nodes

DOCS = Path(__file__).parents[2] / "docs"
NOTE = "<!-- Written from the declarations by `python -m tests.manual.reference`. Edit those. -->"

_BOUNDS = {"maxLength": "Up to {:,} characters", "maxItems": "Up to {:,} items"}

TOOLS_OPENING = f"""\
# MCP tools

A result is a JSON object. A failure is `{{"error": CODE, "message": TEXT}}`, with one of
[these codes](http.md#errors). A tool that is not read-only also takes `request_id`: a retry with
the same id has no second effect. Longer results page at {MAX_RESULT_CHARACTERS:,} characters.
No wait outlasts the host's tool timeout ({DEFAULT_WAIT_S:.0f} s where that is unknown).

`mesh mcp --tools mail,work` offers only some sets.
`mesh call TOOL JSON` calls a tool from a shell."""

CLI_OPENING = """\
# Commands

Every command takes `--json`, and then prints one JSON object and never asks. `--yes` answers a
confirmation. The exit status is 0 for success, 1 for a failure and 2 for a wrong call. Colour is
used only on a terminal, and never with `NO_COLOR` set. `mesh --version` prints the version."""


def pages(node):
    return {"tools.md": tools_page(node), "cli.md": cli_page()}


def tools_page(node):
    """The tools that a running `node` offers, in its order."""
    known = _declarations()
    offered = [
        known[tool["name"]] for tool in node.stdio().request("tools/list")["result"]["tools"]
    ]
    sets = {name: [tool for tool in offered if tool.toolset == name] for name in TOOLSETS}
    index = [
        (f"[{name}]({name}.md)", ", ".join(f"[`{t.name}`](#{t.name})" for t in tools))
        for name, tools in sets.items()
    ]
    parts = [NOTE, TOOLS_OPENING, _table(("Set", "Tools"), index)]
    for name, tools in sets.items():
        parts += [f"## {name}", *(part for tool in tools for part in _tool(tool))]
    return "\n\n".join(parts) + "\n"


def _declarations():
    modules = (
        importlib.import_module(found.name)
        for found in pkgutil.walk_packages(mcp_node.__path__, "mcp_node.")
        if not found.name.startswith("mcp_node.cli")
    )
    return {
        tool.name: tool
        for module in modules
        for _, feature in inspect.getmembers(module, inspect.isclass)
        if feature.__module__ == module.__name__ and not issubclass(feature, BaseModel)
        for tool in declared(feature)
        if tool.toolset in TOOLSETS
    }


def _tool(tool):
    brief, whole = input_schema(tool), tool.args.model_json_schema()
    rows = [
        (
            f"`{name}`",
            _kind(field, brief),
            "required"
            if name in brief.get("required", ())
            else _default(whole["properties"][name]),
            _notes(field, whole["properties"][name]),
        )
        for name, field in brief["properties"].items()
        if name != "request_id"
    ]
    remark = " Read-only." * tool.read_only + " Hosts ask before a call." * tool.private
    yield from (f"### {tool.name}", tool.description + remark)
    if rows:
        yield _table(("Argument", "Type", "Default", "Notes"), rows)
    yield f"Returns {_fields(tool.result)}."


def _kind(field, schema):
    if "$ref" in field:
        return _kind(schema["$defs"][field["$ref"].rpartition("/")[2]], schema)
    if "anyOf" in field:
        return " or ".join(_kind(choice, schema) for choice in field["anyOf"])
    if "enum" in field:
        return ", ".join(f"`{choice}`" for choice in field["enum"])
    if "items" in field:
        return f"list of {_kind(field['items'], schema)}"
    if "properties" in field:
        return f"`{{{', '.join(field['properties'])}}}`"
    return field.get("type", "any")


def _notes(field, bounded):
    bounds = bounded.get("anyOf", [bounded])[0]
    most = [text.format(bounds[key]) for key, text in _BOUNDS.items() if key in bounds]
    return " ".join(f"{note}." for note in [field.get("description"), *most] if note)


def _default(field):
    value = field.get("default")
    return "" if value in (None, [], "") else f"`{json.dumps(value)}`"


def _fields(model):
    def shown(name, annotation):
        inner = " or ".join(map(_fields, _models(annotation)))
        return f"`{name}` ({inner})" if inner else f"`{name}`"

    if not issubclass(model, BaseModel):
        return ", ".join(shown(*field) for field in get_type_hints(model).items())
    return ", ".join(shown(name, field.annotation) for name, field in model.model_fields.items())


def _models(annotation):
    if is_typeddict(annotation) or (
        inspect.isclass(annotation) and issubclass(annotation, BaseModel)
    ):
        return [annotation]
    return [model for inner in get_args(annotation) for model in _models(inner)]


def cli_page():
    index, parts = [], []
    for group in list(groups()):
        title = group.__doc__.splitlines()[0].rstrip(".")
        commands = [c for c in COMMANDS.values() if c.run.__module__ == group.__name__]
        links = (f"[`{c.name}`](#mesh-{c.name.replace(' ', '-')})" for c in commands)
        index.append((title, ", ".join(links)))
        parts += [f"## {title}", *(part for command in commands for part in _command(command))]
    return "\n\n".join([NOTE, CLI_OPENING, _table(("For", "Commands"), index), *parts]) + "\n"


def _command(command):
    parser = argparse.ArgumentParser()
    actions = [parser.add_argument(*each.names, **each.options) for each in command.arguments]
    actions = [action for action in actions if action.help != argparse.SUPPRESS]
    positionals = [_positional(action) for action in actions if not action.option_strings]
    yield f"### mesh {command.name}"
    yield f"{command.summary}. {' '.join((command.run.__doc__ or '').split())}".strip()
    if actions:
        named = iter(positionals)
        rows = [
            (f"`{_option(a) if a.option_strings else next(named)}`", a.help or "") for a in actions
        ]
        yield _table(("Argument", "Notes"), rows)
    if command.example:
        yield f"```sh\n{command.example}\n```"


def _value(action):
    return action.metavar or "|".join(action.choices or ()) or action.dest.upper()


def _positional(action):
    return {"?": "[{}]", "*": "[{}…]", "+": "{}…"}.get(action.nargs, "{}").format(_value(action))


def _option(action):
    return ", ".join(action.option_strings) + (
        "" if action.nargs == 0 else f" {_positional(action)}"
    )


def _table(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(
        "| " + " | ".join(c.replace("|", "\\|") for c in line) + " |" for line in lines
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="mesh-") as folder, Nodes(folder) as nodes:
        for name, text in pages(nodes.start()).items():
            (DOCS / name).write_text(text)
