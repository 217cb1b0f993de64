"""Finds the `mesh` commands in a text, and holds each against the real declarations."""

import argparse
import re
import shlex
from itertools import takewhile

from mcp_node.cli.command import COMMANDS
from mcp_node.cli.main import describe, groups

FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
_SHELLS = ("sh", "bash", "shell", "console")
# At the start of a line, or after a prompt, a pipe, `$(`, `then` or a variable's assignment.
_CALL = re.compile(
    r"(?:^|[$>|&;(]|\b(?:if|then|do|until|while|exec(?: \S+)?)|=\S*)\s*(?<![\w./=-])mesh (.*)"
)
_MENTION = re.compile(r"`(?:[A-Z_]+=\S* )*mesh\s([^`]+)`")
_PLACEHOLDER = re.compile(r"[A-Z][A-Z:_,-]*|.*[$…{].*|\.\.\.")


def calls(script):
    """What follows `mesh` in each command of a shell script."""
    for line in script.replace("\\\n", " ").splitlines():
        while not line.lstrip().startswith("#") and (found := _CALL.search(line)):
            yield (line := found[1])
            line = "." + line


def mentions(prose):
    """What follows `mesh` in each span of code, which may leave out arguments."""
    return [" ".join(text.split()).replace("\\|", "|") for text in _MENTION.findall(prose)]


def markdown_faults(text):
    scripts = [body for language, body in FENCE.findall(text) if language in _SHELLS]
    return [
        *faults((call for script in scripts for call in calls(script)), whole=True),
        *faults(mentions(FENCE.sub("", text)), whole=False),
    ]


def faults(texts, *, whole):
    return [f"mesh {text}: {fault}" for text in texts if (fault := _fault(_words(text), whole))]


def _words(text):
    # A substitution is one value, and a descriptor's number, as in `2>&1`, belongs to the shell.
    text = re.sub(r"\$\([^()]*\)", "$_", re.sub(r" \d>", " >", text))
    lexer = shlex.shlex(text, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    words = takewhile(lambda word: not word or set(word) - set("();<>|&"), _until_unquoted(lexer))
    return [word.strip("[]") if re.fullmatch(r"\[?[\w:=…-]+\]?", word) else word for word in words]


def _until_unquoted(lexer):
    try:
        yield from lexer
    except ValueError:  # the quote that closes an outer "$(mesh ...)"
        return


def _fault(words, whole):
    list(groups())
    words = [word for word in words if word not in ("--help", "--version", "--json")]
    if words[:1] == ["help"]:
        words, whole = words[1:], False
    command = COMMANDS.get(" ".join(words[:2])) or COMMANDS.get("".join(words[:1]))
    if command is None:
        named = " ".join(takewhile(lambda word: not _PLACEHOLDER.fullmatch(word), words))
        is_family = not named or any(name.startswith(f"{named} ") for name in COMMANDS)
        return None if is_family else "there is no such command"
    parser = _Parser()
    arguments = [each._replace(options=_lenient(each, whole)) for each in command.arguments]
    describe(parser, command._replace(arguments=arguments))
    try:
        parser.parse_args(words[len(command.name.split()) :])
    except argparse.ArgumentError as error:
        return str(error)
    return None


class _Parser(argparse.ArgumentParser):
    def error(self, message):
        raise argparse.ArgumentError(None, message)


def _lenient(argument, whole):
    """The argument's options, changed to take a placeholder, and unless `whole`, to be left out."""
    options = dict(argument.options)
    if options.get("action", "store") not in ("store", "append"):
        return options
    convert, choices = options.get("type", str), options.pop("choices", None)

    def value(text):
        if not _PLACEHOLDER.fullmatch(text) and choices and text not in choices:
            raise ValueError(text)
        return text if _PLACEHOLDER.fullmatch(text) else convert(text)

    if not whole:
        options.pop("required", None)
        options["nargs"] = "*" if options.get("nargs") in ("*", "+") else "?"
    return options | {"type": value}
