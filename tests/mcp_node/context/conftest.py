import shutil
from dataclasses import asdict

import pytest

from mcp_node.context.reader.library import RULES_FOLDER, Library
from mcp_node.context.reader.masking import Masker
from tests.support.transcripts import Codex


@pytest.fixture(scope="session")
def compiled_rules(tmp_path_factory):
    """Compiling the rules for secrets takes seconds, so each home gets a copy of the result."""
    folder = tmp_path_factory.mktemp("rules") / RULES_FOLDER
    return folder, Masker(folder)


@pytest.fixture
def masker(compiled_rules):
    return compiled_rules[1]


class Shelf:
    """A scratch home folder, and the reader's library over it in this process."""

    def __init__(self, folder, masker):
        self.home = folder.resolve()
        self.mesh_home = self.home / ".teammesh"
        self.library = Library(self.mesh_home, {"HOME": str(self.home)})
        vars(self.library)["_masker"] = masker

    def sessions(self, since=0):
        return self.library.sessions(None, None, 100, since, set()).sessions

    def page(self, transcript, limit=200, before=None):
        return self.library.tail(transcript.id, limit, before)[1]

    def pages(self, transcript, limit=200):
        """Oldest first."""
        pages = [self.page(transcript, limit)]
        while pages[0].before:
            pages.insert(0, self.page(transcript, limit, pages[0].before))
        return pages

    def said(self, transcript, limit=200):
        return [asdict(m) for page in self.pages(transcript, limit) for m in page.messages]

    def search(self, words, only=None, limit=10):
        while (found := self.library.search(words, only, None, limit)).waiting:
            self.library.index_everything()
        return found

    def found(self, words, **options):
        return [match.session.session_id for match in self.search(words, **options).matches]


@pytest.fixture
def shelf_at(masker):
    return lambda folder: Shelf(folder, masker)


@pytest.fixture
def shelf(tmp_path, shelf_at):
    return shelf_at(tmp_path)


@pytest.fixture
def warmed(compiled_rules):
    def warm(*nodes):
        for node in nodes:
            shutil.copytree(compiled_rules[0], node.home / RULES_FOLDER)
        return nodes

    return warm


@pytest.fixture
def converse():
    """A Codex conversation on a node: its transcript, and `call` to use a tool from within it."""

    def start(node, name=None, *texts, team="shop", transcript=None):
        thread = transcript or Codex(node.user_home, node.project).say(*texts)
        thread.client = node.stdio(program="codex-mcp-client")

        def call(tool, /, **arguments):
            return thread.client.call(tool, _meta={"threadId": thread.id}, **arguments)

        thread.call = call
        if name:
            thread.registered = call("register_agent", name=name, team=team)
        return thread

    return start


@pytest.fixture
def pair(nodes, warmed):
    """Two devices in one mesh."""
    return warmed(*nodes.mesh("a", "b"))


@pytest.fixture
def alone(node, warmed):
    return warmed(node)[0]
