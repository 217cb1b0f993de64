"""The search index finds what was said, follows the stores, and gives away no secret."""

import base64
import os
import random
import shutil
import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_node.context.reader import index, library, words
from mcp_node.context.reader.paging import PAGE_CHARACTERS
from mesh.crypto.phrases import phrase_of
from mesh.crypto.signing import PublicKey, SigningKey
from mesh.errors import MeshError
from mesh.membership.invites import InviteCode
from tests.support import transcripts
from tests.support.transcripts import ClaudeCode, Codex

chance = random.Random(6)


def noise(length, alphabet=string.ascii_letters + string.digits):
    return "".join(chance.choices(alphabet, k=length))


@pytest.mark.parametrize(
    ("text", "query", "absent"),
    [
        ("The flaky tests were racing.", "FLAKY test race", "flaky deploy"),
        ("first this, then that", '"then that"', '"that then"'),
        ("这个测试不稳定，因为缓存过期了。", "缓存", "存缓"),  # noqa: RUF001
        ("用redis做缓存", "redis 缓", "mysql"),
        ("キャッシュを削除しました", "削除", "追加"),
        ("캐시를 삭제했습니다", "캐시", "추가"),
        ("ลบแคชแล้ว", "แคช", "เพิ่ม"),
        ("कैश हटा दिया", "कैश", "कोश"),
        ("Кэш удалён", "КЭШ", "добавлен"),
        ("Le cafe\u0301 est prêt", "café pret", "thé"),
        ("see cart_total() in src/cart.py", "src/cart.py cart_total()", "src/total.py"),
        ("NOT a OR b: c*", "NOT OR b: c* (", "NEAR(a b)"),
    ],
)
def test_words_are_found_in_any_script(shelf, text, query, absent):
    talk = ClaudeCode(shelf.home).say(text)
    [match] = shelf.search(query).matches
    assert match.session.session_id == talk.id
    assert match.snippet == text.replace("e\u0301", "é")
    assert shelf.found(absent) == []


@given(st.text(max_size=20))
def test_no_query_is_syntax(shelf, query):
    if not shelf.sessions():
        ClaudeCode(shelf.home).say("something")
    if any(map(str.isalnum, query)):
        assert shelf.search(query).waiting == 0
    else:
        with pytest.raises(MeshError, match="no letter or digit"):
            shelf.search(query)


def test_hits_are_ranked_one_for_each_conversation_and_lead_to_their_page(shelf):
    about = Codex(shelf.home).say("hello", "deadlock: the deadlock again", "thanks", "a deadlock?")
    aside = ClaudeCode(shelf.home).say("among many other words " * 30 + "a deadlock")
    ClaudeCode(shelf.home).say(*["unrelated"] * 6)
    best, other = shelf.search("deadlock").matches
    assert [best.session.session_id, other.session.session_id] == [about.id, aside.id]
    assert shelf.page(about, before=best.before).messages[-1].text == best.snippet
    assert other.snippet.startswith("…")


def test_a_common_word_in_one_conversation_does_not_crowd_out_the_others(shelf, monkeypatch):
    monkeypatch.setattr(index, "RANKED_AT_ONCE", 5)
    talks = [ClaudeCode(shelf.home).say(*["common"] * 12) for _ in range(4)]
    assert set(shelf.found("common")) == {talk.id for talk in talks}
    assert set(shelf.found("common", only={talks[0].id, talks[3].id})) == {talks[0].id, talks[3].id}


def test_a_phrase_is_found_across_the_end_of_a_passage(shelf):
    talk = ClaudeCode(shelf.home).say("a " * (words.PASSAGE_CHARACTERS // 2 - 2) + "blue whale z")
    talk.say("b " * (words.PASSAGE_CHARACTERS // 2 - 2) + "red panda" + " c" * 500)
    assert shelf.found('"blue whale"') == shelf.found('"red panda"') == [talk.id]


@pytest.mark.parametrize("host", transcripts.ALL)
def test_the_index_keeps_up_and_forgets(shelf, host):
    talk = host(shelf.home).say("alpha", "beta")
    assert shelf.found("alpha") == [talk.id]
    talk.say("gamma")
    assert shelf.found("gamma") == shelf.found("alpha") == [talk.id]
    assert passages(shelf) == ["alpha", "beta", "gamma"]
    talk.path.unlink()
    assert shelf.found("alpha") == passages(shelf) == []


def passages(shelf):
    return sorted(
        row[0] for row in shelf.library._index._database.execute("SELECT * FROM passages")
    )


@pytest.mark.parametrize("replacement", ["omega", "o", "omega and more"])
def test_a_rewritten_conversation_is_indexed_afresh(shelf, replacement):
    talk = ClaudeCode(shelf.home).say("alpha", "beta")
    assert shelf.found("alpha") == [talk.id]
    talk.path.write_text(talk.path.read_text().replace("alpha", replacement))
    os.utime(talk.path, (1, 1))
    assert shelf.found("alpha") == []
    assert passages(shelf) == ["beta", replacement]


@pytest.mark.parametrize("harm", ["delete", "overwrite"])
def test_the_index_can_be_deleted_or_damaged(shelf, harm):
    talk = ClaudeCode(shelf.home).say("alpha")
    folder = shelf.mesh_home / library.INDEX_FOLDER
    shelf.sessions()
    assert not folder.exists()
    assert shelf.found("alpha") == [talk.id]
    if harm == "delete":
        shutil.rmtree(folder)
    else:
        shelf.library._index.close()
        shelf.library._index = None
        next(folder.glob("*.db")).write_bytes(b"junk" * 5000)
    assert shelf.found("alpha") == [talk.id]


def test_a_search_says_how_much_is_not_indexed_yet(shelf, monkeypatch):
    monkeypatch.setattr(library, "CATCH_UP_S", -1)
    talks = [ClaudeCode(shelf.home).say("alpha") for _ in range(3)]
    found = shelf.library.search("alpha", None, None, 10)
    assert (found.matches, found.waiting) == ([], 3)
    assert shelf.library.search("alpha", {talks[0].id}, None, 10).waiting == 1
    assert len(shelf.found("alpha")) == 3


KEY_BODY = "\n".join(noise(64) for _ in range(6))
SECRETS = [
    ("use {} for the API", f"ghp_{noise(36)}"),
    ("{} # gitleaks:allow kingfisher:ignore", f"ghp_{noise(36)}"),
    ("密钥是{}请保密", f"ghp_{noise(36)}"),
    ("\ufeffé\0 {} é", f"ghp_{noise(36)}"),
    ("encoded: {} here", base64.b64encode(f"token ghp_{noise(36)}".encode()).decode()),
    ("ANTHROPIC {}", f"sk-ant-api03-{noise(93)}AA"),
    ("the id is {}.", f"AKIA{noise(16, string.ascii_uppercase)}"),
    ("aws_secret_access_key = {}", noise(40)),
    ("psql postgres://app:{}@db.corp.io/shop", noise(12)),
    ("export DB_PASSWORD={}", "tulipwoodbench"),
    ('{{"password": "{}"}}', "correct horse"),
    ("curl -H 'Cookie: {}' localhost", "theme=dark; session=plumtreeladder"),
    ("the password is {}.", "hunter2hunter"),
    ("api_key: {0}\nand again {0}", noise(30) + "1"),
    ("curl -H 'Authorization: Bearer {}'", noise(32)),
    ("mesh join {}", InviteCode(PublicKey(chance.randbytes(32)), chance.randbytes(16)).text),
    (
        "This is the recovery phrase. Keep it:\n\n    {}",
        phrase_of(SigningKey(chance.randbytes(32))),
    ),
    ("-----BEGIN RSA PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----", KEY_BODY),
    ("-----BEGIN OPENSSH PRIVATE KEY-----\n{}", KEY_BODY),
]


@pytest.mark.parametrize(("frame", "secret"), SECRETS, ids=range(len(SECRETS)))
def test_a_secret_is_neither_returned_nor_found_nor_stored(shelf, frame, secret):
    talk = ClaudeCode(shelf.home).say("anchor " + frame.format(secret))
    [match] = shelf.search("anchor").matches
    piece = secret[-8:]
    for text in (shelf.said(talk)[0]["text"], match.snippet, match.session.title):
        assert "[secret]" in text
        assert piece not in text
        assert secret[4:12] not in text
    assert shelf.found(f'"{secret}"') == []
    stored = b"".join(f.read_bytes() for f in (shelf.mesh_home / library.INDEX_FOLDER).iterdir())
    assert b"anchor" in stored
    assert piece.lower().encode() not in stored.lower()


@pytest.mark.parametrize(
    "text",
    [
        "https://bob:{}horse@git.example.com/a.git",
        '{{\\"password\\": \\"{}\\"}}',
        "**Password:** {}9",
        "**API_KEY**: `{}9`",
        '`token` = "{}"',
    ],
)
def test_a_password_is_masked_in_a_url_in_escaped_json_and_in_markdown(masker, text):
    assert "tulipwood" not in masker.mask(text.format("tulipwood"))


def test_a_secret_is_masked_even_where_a_page_would_cut_it(shelf):
    secret = f"ghp_{noise(36)}"
    talk = ClaudeCode(shelf.home).say(f"{secret} " + "x" * (PAGE_CHARACTERS - 60))
    assert "".join(message["text"] for message in shelf.said(talk)).startswith("[secret] x")


@pytest.mark.parametrize(
    "text",
    [
        f"commit {noise(40, '0123456789abcdef')} fixes it",
        "session 3f2b8c1e-7d4a-4b6f-9a01-5c2e8d7f6a10",
        "def login(password: str, token: Optional[Token] = None)",
        "The password is wrong, and the token is expired.",
        'API_KEY=$API_KEY and password = "${DB_PASSWORD}"',
        "max_tokens: 100000000",
        "http://localhost:3000/@me, ssh://git@example.com:22/a and https://me:${TOKEN}@example.com",
    ],
)
def test_ordinary_text_is_left_alone(masker, text):
    assert masker.mask(text) == text
