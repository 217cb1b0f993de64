"""The manual, the examples and the program's own advice name only what exists."""

import ast
import re
from pathlib import Path

import pytest

from tests.manual import commands, reference

ROOT = Path(__file__).parents[2]
PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/**/*.md")])
SOURCES = sorted([*ROOT.glob("mesh/**/*.py"), *ROOT.glob("mcp_node/**/*.py")])

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def test_the_reference_pages_are_current(node):
    for name, text in reference.pages(node).items():
        assert (reference.DOCS / name).read_text() == text, "run: python -m tests.manual.reference"


@each_page
def test_every_command_on_a_page_parses(page):
    assert commands.markdown_faults(page.read_text()) == []


@each_page
def test_every_link_on_a_page_leads_somewhere(page):
    assert broken_links(page) == []


def test_every_example_is_listed_and_named_by_a_test():
    listing = (ROOT / "examples/README.md").read_text()
    tests = "".join(path.read_text() for path in ROOT.glob("tests/**/test_*.py"))
    names = [path.name for path in ROOT.glob("examples/[a-z]*")]
    assert [name for name in names if f"]({name}" not in listing or name not in tests] == []


def test_troubleshooting_explains_only_codes_that_exist():
    _, _, tables = (ROOT / "docs/troubleshooting.md").read_text().partition("## Problems in")
    cells = re.findall(r"^\| (`.*?`) \|", tables, re.MULTILINE)
    codes = {code.strip("`") for cell in cells for code in cell.split(", ")}
    assert "cloned_identity" in codes
    assert codes - {text for source in SOURCES for text in strings(source)} == set()


def test_every_command_that_the_program_advises_parses():
    texts = [text for source in SOURCES for text in strings(source)]
    texts += [script.read_text() for script in ROOT.glob("mcp_node/ui/static/**/*.js")]
    mentions = [mention for text in texts for mention in commands.mentions(text)]
    assert len(mentions) > 50
    assert commands.faults(mentions, whole=False) == []


@pytest.mark.parametrize(
    "text",
    [
        "Run `mesh statsu`.",
        "Run `mesh key burn`.",
        "Run `mesh up --colour`.",
        "Run `MESH_PORT=1 mesh up --port nine`.",
        "```sh\nmesh send bob\n```",
        "```console\n$ mesh completion dos\n```",
        '```sh\ncurl -H "Bearer $(mesh tokn)" x\n```',
        "```sh\nmesh up && mesh status \\\n  --verbose\n```",
    ],
)
def test_a_wrong_command_is_noticed(text):
    assert len(commands.markdown_faults(text)) == 1


def test_a_broken_link_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# A `b`, c\n[ok](#a-b-c) [no](#b) ![no](gone.png) [far](https://example.com)")
    assert broken_links(page) == ["#b", "gone.png"]


def broken_links(page):
    prose = commands.FENCE.sub("", page.read_text())
    targets = re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose)
    return [target for target in targets if not exists(page, *target.split("#"))]


def exists(page, path, anchor=None):
    file = page.parent / path if path else page
    if not file.exists() or anchor is None:
        return file.exists()
    headings = re.findall(r"^#+ (.*)", commands.FENCE.sub("", file.read_text()), re.MULTILINE)
    return anchor in (re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings)


def strings(source):
    """Each literal of a module, with … for what an f-string fills in."""
    for found in ast.walk(ast.parse(source.read_text())):
        if isinstance(found, ast.JoinedStr):
            yield "".join(p.value if isinstance(p, ast.Constant) else "…" for p in found.values)
        elif isinstance(found, ast.Constant) and isinstance(found.value, str):
            yield found.value
