"""Each host's store reads back as what was said, whatever state it is in."""

import json
import os
import random
import tempfile
import time
from dataclasses import asdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_node.context.reader.catalog import Catalog
from mcp_node.hosts.transcripts import Skip, Turn, files, lines
from mesh.errors import MeshError
from tests.support import transcripts
from tests.support.transcripts import ClaudeCode, Codex, Gemini, Opencode, text_block

TALK = ("Why is it flaky?", "A race.\n\nIn `cart.py`.", "修好它 🙂", "Done.\u2028Really.")


def compress(transcript, *, keep=False):
    packed = transcript.path.with_suffix(".jsonl.zst")
    packed.write_bytes(lines.zstd.compress(transcript.path.read_bytes()))
    if not keep:
        transcript.path.unlink()
    return packed


@pytest.mark.parametrize("host", transcripts.ALL)
def test_only_what_was_said_comes_back_at_any_page_size(shelf, host):
    project = shelf.home / "my.shop" / "web-app"
    project.mkdir(parents=True)
    talk = host(shelf.home, project).say(*TALK)

    [session] = shelf.sessions()
    assert (session.session_id, session.agent, session.cwd) == (talk.id, host.host, str(project))
    assert session.title == ("Untitled" if host is Opencode else TALK[0])
    for limit in (1, 3, 200):
        assert shelf.said(talk, limit) == talk.said
    assert shelf.page(talk).skipped == {}
    assert shelf.found("race") == [talk.id]
    assert shelf.found(transcripts.NOISE) == []


@pytest.mark.parametrize("host", transcripts.IN_LINES)
def test_a_cut_line_is_counted_and_a_last_line_shows_once_it_is_finished(shelf, host):
    talk = host(shelf.home).say("one", "two")
    talk.append(b'{"type":"user","message":{"cont\n')
    talk.write({"type": "hologram"}, [1, 2])
    talk.say("three")
    talk.say("final")
    whole = talk.path.read_bytes()
    talk.path.write_bytes(whole[: whole.index(b"final") + 2])

    assert shelf.said(talk) == talk.said[:3]
    assert shelf.page(talk).skipped == {"broken": 2, "unknown": 1, "unfinished": 1}
    assert sum(sum(page.skipped.values()) for page in shelf.pages(talk, limit=1)) == 4
    assert (shelf.found("final"), shelf.search("one").skipped) == ([], 3)

    talk.path.write_bytes(whole)
    assert shelf.said(talk) == talk.said
    assert (shelf.found("final"), shelf.search("one").skipped) == ([talk.id], 3)


@pytest.mark.parametrize("host", transcripts.IN_LINES)
def test_a_bom_crlf_and_blank_lines_change_nothing(shelf, host):
    talk = host(shelf.home).say(*TALK)
    saved = b"\xef\xbb\xbf" + talk.path.read_bytes().replace(b"\n", b"\r\n\r\n").rstrip()
    talk.path.write_bytes(saved)
    assert (shelf.said(talk), shelf.page(talk).skipped) == (talk.said, {})


@pytest.mark.parametrize("host", transcripts.IN_LINES)
def test_a_message_whose_text_is_gone_is_counted(shelf, host):
    talk = host(shelf.home).say("kept", "GONE")
    talk.path.write_bytes(talk.path.read_bytes().replace(b'"GONE"', b"null"))
    assert (shelf.said(talk), shelf.page(talk).skipped) == (talk.said[:1], {"broken": 1})


def test_a_folder_whose_listing_is_remembered_still_shows_each_change(shelf, monkeypatch):
    monkeypatch.setattr(files, "CLOCK_TICK_NS", 20_000_000)
    old, kept = (ClaudeCode(shelf.home).say(title) for title in ("old", "kept"))
    time.sleep(0.05)  # lets the folder count as settled
    assert len(shelf.sessions()) == 2
    old.path.unlink()
    ClaudeCode(shelf.home).say("new")
    kept.write({"type": "custom-title", "customTitle": "renamed"})
    assert {session.title for session in shelf.sessions()} == {"new", "renamed"}


def test_a_line_over_the_limit_is_skipped_and_counted(shelf):
    talk = ClaudeCode(shelf.home)
    talk.user("x" * lines.MAX_LINE_BYTES)
    talk.say("after")
    assert (shelf.said(talk), shelf.page(talk).skipped) == (talk.said, {"too_large": 1})
    assert shelf.sessions()[0].title == "after"


def test_a_message_longer_than_a_page_comes_in_parts(shelf):
    long = "".join(f'{number} "é\n\x01' for number in range(20_000))
    talk = ClaudeCode(shelf.home).say("before", long, "after")
    pages = shelf.pages(talk)
    assert all(len(json.dumps(asdict(page), ensure_ascii=False)) < 43_000 for page in pages)
    assert "".join(m.text for page in pages for m in page.messages) == f"before{long}after"


def test_half_an_emoji_does_not_lose_its_message(shelf):
    talk = ClaudeCode(shelf.home)
    talk.append(json.dumps(talk.record("user", "cut \ud83d")).encode() + b"\n")
    assert shelf.said(talk) == [{"role": "user", "text": "cut ?"}]


def test_claude_code_prompts_typed_mid_turn_and_given_titles(shelf):
    talk = ClaudeCode(shelf.home).say("one")
    for kind in ("human", "peer"):
        queued = {"type": "queued_command", "prompt": kind, "origin": {"kind": kind}}
        talk.write({"type": "attachment", "attachment": queued})
    talk.write(*({"type": "custom-title", "customTitle": title} for title in ("old", "new")))
    assert [message["text"] for message in shelf.said(talk)] == ["one", "human"]
    assert shelf.sessions()[0].title == "new"


def test_a_codex_fork_has_its_ancestors_up_to_where_it_left_them(shelf):
    root = Codex(shelf.home).say("r1", "r2")
    child = root.fork().say("c1", "c2")
    root.say("later in the root")
    grandchild = child.fork().say("g1")
    compress(root)
    for limit in (1, 2, 200):
        assert [m["text"] for m in shelf.said(grandchild, limit)] == ["r1", "r2", "c1", "c2", "g1"]

    root.path.with_suffix(".jsonl.zst").unlink()
    assert [m["text"] for m in shelf.said(grandchild, 1)] == ["c1", "c2", "g1"]
    assert shelf.page(grandchild).skipped == {"broken": 1}


def test_a_codex_fork_of_itself_ends(shelf):
    name = "0" * 36
    base = {"history_base": {"thread_id": name, "end_byte_offset": 9}}
    talk = Codex(shelf.home, session_id=name, meta=base).say("only")
    assert shelf.said(talk) == talk.said


def test_a_compressed_conversation_that_is_taken_up_again_reads_as_the_plain_file(shelf):
    talk = Codex(shelf.home).say("old", "older")
    plain = talk.path.read_bytes()
    compress(talk)
    assert shelf.said(talk) == talk.said
    talk.path.write_bytes(plain)
    talk.say("new")
    assert shelf.said(talk) == talk.said


def test_a_damaged_store_is_named_and_the_others_still_work(shelf):
    good, packed = ClaudeCode(shelf.home).say("fine"), Codex(shelf.home).say("lost")
    compress(packed).write_bytes(b"not zstd")
    Opencode(shelf.home).path.write_bytes(b"not a database" * 100)

    listing = shelf.library.sessions(None, None, 10, 0, set())
    assert {session.title for session in listing.sessions} == {"fine", "(cannot be read)"}
    assert ["opencode.db" in problem for problem in listing.problems] == [True]
    assert (shelf.found("fine"), shelf.search("fine").skipped) == ([good.id], 1)
    with pytest.raises(MeshError, match="cannot be unpacked"):
        shelf.page(packed)


def test_subagents_threads_are_not_conversations(shelf):
    main = ClaudeCode(shelf.home).say("main")
    nested = main.path.with_suffix("") / "subagents/agent-1.jsonl"
    nested.parent.mkdir(parents=True)
    nested.write_bytes(transcripts.lines(main.record("user", "helper")))
    Codex(shelf.home, meta={"source": {"subagent": "review"}}).say("helper")
    child = Opencode(shelf.home).say("helper")
    child.execute("UPDATE session SET parent_id = 'other'")
    assert [session.session_id for session in shelf.sessions()] == [main.id]
    assert shelf.found("helper") == []


def test_gemini_takes_back_what_was_rewound_or_patched(shelf):
    talk = Gemini(shelf.home).say("one", "two", "three", "four")
    assert shelf.found("three") == [talk.id]
    talk.write({"$rewindTo": "m2"}, {"$patch": {"id": "m1", "content": "2"}})
    assert [message["text"] for message in shelf.said(talk)] == ["one", "2"]
    assert shelf.found("three") == []


def test_opencode_counts_a_broken_part_and_keeps_the_rest(shelf):
    talk = Opencode(shelf.home)
    image = {"type": "file", "mime": "image/png", "url": "data:"}
    talk.message("user", "{cut", text_block("see"), image, {"type": "hologram"})
    assert shelf.said(talk) == [{"role": "user", "text": "see\n\n[image]"}]
    assert shelf.page(talk).skipped == {"broken": 1, "unknown": 1}


def test_no_id_or_link_reaches_outside_the_store(shelf):
    outside = ClaudeCode(shelf.home / "elsewhere").say("private")
    talk = ClaudeCode(shelf.home).say("mine")
    folder = talk.path.parent
    (folder / "linked.jsonl").symlink_to(outside.path)
    (folder.parent / "linked-folder").symlink_to(outside.path.parent)
    os.mkfifo(folder / "pipe.jsonl")
    assert [session.session_id for session in shelf.sessions()] == [talk.id]

    # The folder becomes a link after it was listed.
    outside.path.with_name(talk.path.name).write_bytes(outside.path.read_bytes())
    folder.rename(shelf.home / "moved")
    folder.symlink_to(outside.path.parent)
    path = str(outside.path.with_suffix(""))
    for name in (talk.id, "linked", "pipe", outside.id, path, os.path.relpath(path, folder)):
        with pytest.raises(MeshError):
            shelf.library.tail(name, 10, None)


def test_a_store_that_was_moved_behind_a_link_is_read(shelf):
    talk = ClaudeCode(shelf.home / "disk").say("moved")
    (shelf.home / ".claude").symlink_to(shelf.home / "disk/.claude")
    assert shelf.said(talk) == talk.said


@given(st.lists(st.sampled_from([b"\n", b"a", b"bcd", b"x" * 11]), max_size=40).map(b"".join))
def test_lines_are_the_same_from_either_end(tmp_path, monkeypatch, data):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 7)
    monkeypatch.setattr(lines, "MAX_LINE_BYTES", 20)
    (path := tmp_path.resolve() / "file").write_bytes(data)
    expected, start = [], 0
    for line in data.splitlines(keepends=True):
        expected.append((start, line if len(line) <= 20 else None))
        start += len(line)
    assert list(lines.lines_forward(str(path))) == expected
    assert list(lines.lines_backward(str(path))) == expected[::-1]


JUNK = [None, 7, "", "text", [], [None], {}, {"type": []}, [{"text": 1}], True]


def spoil(value, chance):
    """`value` with one thing in it, at any depth, swapped for something of another shape."""
    if not isinstance(value, dict | list) or not value or chance.random() < 0.2:
        return chance.choice(JUNK)
    key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
    value[key] = spoil(value[key], chance)
    return value


@pytest.mark.parametrize("host", transcripts.IN_LINES)
@given(seed=st.integers())
def test_no_shape_of_record_is_fatal(tmp_path, host, seed):
    talk = host(tempfile.mkdtemp(dir=tmp_path)).say("one", "two")
    chance = random.Random(seed)
    records = [spoil(json.loads(line), chance) for line in talk.path.read_bytes().splitlines()]
    talk.path.write_bytes(transcripts.lines(*records))
    reader = Catalog({"HOME": str(talk.home)}).readers[host.host]
    [stored] = reader.scan()
    assert all(isinstance(text, str) for text in reader.heading(stored))
    for _, _, item in reader.backwards(stored):
        assert isinstance(item, Skip) or (isinstance(item, Turn) and isinstance(item.text, str))


def test_instructions_are_the_projects_own_files(shelf):
    project = shelf.home / "shop"
    for folder in (".git", "web", ".claude/rules"):
        (project / folder).mkdir(parents=True)
    (shelf.home / "CLAUDE.md").write_text("above the project")
    (project / ".env").write_text("private")
    (project / "AGENTS.md").write_bytes("\ufeffUse tabs.".encode())
    (project / "CLAUDE.md").symlink_to("AGENTS.md")
    (project / "CLAUDE.local.md").symlink_to(".env")
    (project / ".claude/rules/out.md").symlink_to(shelf.home / "CLAUDE.md")
    (project / "web/CLAUDE.md").write_text("long " * 20_000)
    talk = ClaudeCode(shelf.home, project / "web").say("hello")

    pages = [shelf.library.files(talk.id, "instructions", None)[1]]
    while pages[-1].before:
        pages.append(shelf.library.files(talk.id, "instructions", pages[-1].before)[1])
    texts = {}
    for file in (file for page in pages for file in page.files):
        texts[file.path] = texts.get(file.path, "") + file.text
    assert texts == {"CLAUDE.md": "Use tabs.", "web/CLAUDE.md": "long " * 20_000}
    assert [page.skipped for page in pages if page.skipped] == [{"broken": 2}]


def test_a_worktree_has_the_memory_of_its_repository(shelf):
    main, worktree = shelf.home / "shop", shelf.home / "shop-two"
    worktree.mkdir()
    (worktree / ".git").write_text(f"gitdir: {main}/.git/worktrees/shop-two\n")
    memory = ClaudeCode(shelf.home, main).path.with_name("memory")
    memory.mkdir()
    for name in ("API.md", "MEMORY.md"):
        (memory / name).write_text(name)
    talk = ClaudeCode(shelf.home, worktree).say("hello")
    _, page = shelf.library.files(talk.id, "memory", None)
    assert [file.text for file in page.files] == ["MEMORY.md", "API.md"]
