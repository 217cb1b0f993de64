import itertools
import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from wcmatch import glob

from mcp_node.work.globs import Glob
from mcp_node.work.resources import Repository, covers, overlapping, parse
from mesh.errors import MeshError


def matches(path, pattern):
    """Real glob matching, by a library that shares nothing with ours."""
    return glob.globmatch(path, pattern, flags=glob.GLOBSTAR | glob.DOTGLOB | glob.BRACE)


def overlap(a, b, folder=None):
    forwards = bool(overlapping(parse([a], folder), parse([b], folder)))
    assert forwards == bool(overlapping(parse([b], folder), parse([a], folder)))
    return forwards


names = st.text("abB.-é", min_size=1, max_size=4).filter(lambda name: name.strip("."))
paths = st.lists(names, min_size=1, max_size=4)


@st.composite
def patterns_for(draw, path):
    """A pattern that is likely to match `path`, made by blurring parts of it."""

    def blur(c):
        forms = [c, c, "?", "*", f"{c}*", f"*{c}", f"[x{c}]", "[!x]", "[a-z]", f"{{{c},x}}"]
        return draw(st.sampled_from([*forms, "[[:alpha:]]", "[A-b]"]))

    segments = []
    for name in path:
        blurred = re.sub(r"\*+", "*", "".join(map(blur, name)))
        segments += draw(st.sampled_from([[name], [blurred], [blurred], ["**"], ["**", name], []]))
    return "/".join(segments) or "**"


@settings(max_examples=600)
@given(st.data(), paths)
def test_two_patterns_that_match_one_path_always_overlap(data, segments):
    path = "/".join(segments)
    drawn = [data.draw(patterns_for(segments)) for _ in range(3)]
    parsed = []
    for pattern in (pattern for pattern in drawn if matches(path, pattern)):
        try:
            parsed.append(parse([f"path:{pattern}"], None))
        except MeshError as refusal:
            assert "wildcard" in refusal.message or "range in braces" in refusal.message  # noqa: PT017
    assert all(covers(resources, path) for resources in parsed)
    assert all(overlapping(a, b) for a, b in itertools.permutations(parsed, 2))


def test_every_pair_of_small_patterns_is_judged_exactly():
    """No overlap is missed, and none is made up: each has a path that real matching accepts."""
    words = ["".join(letters) for n in (1, 2, 3) for letters in itertools.product("ab", repeat=n)]
    files = ["/".join(parts) for n in (1, 2, 3) for parts in itertools.product(words, repeat=n)]
    pieces = ["a", "ab", "*", "?", "a*", "*b", "*a*", "[ab]b"]
    patterns = [*pieces, *(f"{a}/{b}" for a in [*pieces, "**"] for b in pieces)]
    matched = {p: set(glob.globfilter(files, p, flags=glob.GLOBSTAR)) for p in patterns}
    for a, b in itertools.combinations(patterns, 2):
        is_folder = any(y.startswith(f"{x}/") and x.isalpha() for x, y in ((a, b), (b, a)))
        expected = bool(matched[a] & matched[b]) or is_folder
        # A class is also read as a name with brackets, which only adds overlaps.
        if expected or "[" not in a + b:
            assert Glob.pattern(a).overlaps(Glob.pattern(b)) == expected, (a, b)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("path:src/**", "path:src/not/there/yet.py"),
        ("path:src/*.py", "path:src/test_*"),
        ("path:**/*.py", "path:src/api/**"),
        ("path:src", "path:src/a.py"),
        ("path:src/", "path:./src//deep/../a.py"),
        ("path:.", "path:a.py"),
        ("path:.github", "path:**/*.yml"),
        ("path:v1.2", "path:v1.2/notes.md"),
        ("path:SRC/App.py", "PATH: src/app.py"),
        ("path:café.py", "path:cafe\u0301.py"),
        ("path:app/[id]/page.tsx", "path:app/[id]/*.tsx"),
        ("path:app/[...slug]/page.tsx", "path:app/*slug*/page.tsx"),
        ("path:src/{a,b}.py", "path:src/b.*"),
        ("api:GET  /users/{id}", "api:get /users/{id}"),
        ("api:* /users*", "api:POST /users/{id}"),
    ],
)
def test_overlapping(a, b):
    assert overlap(a, b)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("path:src/**", "path:src2/**"),
        ("path:**/*.py", "path:**/*.ts"),
        ("path:README.md", "path:**/*.py"),
        ("path:src/*.py", "path:src/deep/a.py"),
        ("path:src/[a-m]*.py", "path:src/n*.py"),
        ("path:users", "db:users"),
        ("db:users", "db:users_archive"),
        ("api:GET /a?b", "api:GET /axb"),
    ],
)
def test_apart(a, b):
    assert not overlap(a, b)


def test_the_disk_says_what_is_a_folder_and_where_a_link_leads(tmp_path):
    (tmp_path / "conf.d").mkdir()
    (tmp_path / "Makefile").touch()
    (tmp_path / "alias").symlink_to("conf.d")
    (tmp_path / "out").symlink_to("..")
    written = ["path:conf.d", "path:Makefile", "path:alias/*.ini", f"path:{tmp_path}/new.py"]
    assert parse(written, tmp_path) == (
        *("path:conf.d/**", "path:Makefile", "path:conf.d/*.ini", "path:new.py"),
    )
    with pytest.raises(MeshError, match="outside the repository"):
        parse(["path:out/secret"], tmp_path)


def test_a_file_with_brackets_in_its_name_is_covered_by_that_name():
    assert covers(parse(["path:app/[id]/page.tsx"], None), "app/[id]/page.tsx")
    assert not covers(parse(["path:app/[id]/page.tsx"], None), "app/[slug]/page.tsx")


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        (["path:../other/a.py"], "outside the repository"),
        (["path:/etc/hosts"], "outside the repository"),
        (["path:~/notes.md"], "outside the repository"),
        (["path:src/*/../../../a"], "outside the repository"),
        (["file:a.py"], "no known type"),
        (["src/a.py"], "no known type"),
        (["task:t-0123456789ab"], "no known type"),
        (["db:"], "needs a name"),
        (["path:a\nb"], "printable"),
        (["path:src\\a.py"], "Separate folders"),
        (["path:src/**.py"], "Write it alone"),
        (["path:" + "a*" * 40 + "b"], "wildcards"),
        (["path:" + "**/" * 40 + "b"], "wildcards"),
        (["path:" + "{a,b}" * 12], "alternatives"),
        (["path:" + "{" * 2000], "alternatives"),
        (["path:{1..99999999999}"], "range"),
        (["path:*" + "a" * 300 + "b*"], "slow to compare"),
        (["path:" + "[" * 4000], "too long"),
        (["path:" + "a" * 100_000], "at most"),
        ([f"db:t{n}" for n in range(101)], "at most"),
    ],
)
def test_refusals_name_their_cause(written, cause, tmp_path):
    with pytest.raises(MeshError, match=cause):
        parse(written, tmp_path)


@example("{,}")
@given(st.text(st.sampled_from("ab/.*?[]{},!^-:~ \\\0"), max_size=30))
def test_any_text_is_refused_or_overlaps_itself(text):
    try:
        resources = parse([f"path:{text}"], None)
    except MeshError:
        return
    assert overlapping(resources, resources) == list(resources) != []


def test_a_fork_is_the_same_repository_and_a_namesake_is_not():
    shop = Repository("example.com/acme/shop", "1111")
    assert shop.may_be(Repository("example.com/pat/shop", "1111"))
    assert shop.may_be(Repository("example.com/pat/shop", None))
    assert shop.may_be(Repository())
    assert not shop.may_be(Repository("example.com/rival/shop", "2222"))
    assert not shop.may_be(Repository("example.com/acme/blog", "1111"))
