"""The project, installed as its users install it, does its job far from the checkout."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support.nodes import eventually

pytestmark = pytest.mark.packaging

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
UV = BIN / "uv"


def run(*command, cwd, **env):
    done = subprocess.run(command, cwd=cwd, env=os.environ | env, capture_output=True, text=True)
    assert done.returncode == 0, f"{command}: {done.stdout}{done.stderr}"
    return done.stdout


@pytest.fixture
def clone(tmp_path):
    """A repository with what a commit of the checkout would have."""
    clone = tmp_path / "clone"
    names = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in filter(lambda name: (ROOT / name).is_file(), names.split("\0")):
        (clone / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, clone / name)
    author = ["-c", "user.name=Pat", "-c", "user.email=pat@example.com", "-c", "commit.gpgsign=0"]
    for command in (["init", "-q"], ["add", "."], [*author, "commit", "-qm", "All"]):
        run("git", *command, cwd=clone)
    return clone


def use(node, programs, *words):
    """Run the `mesh` in the folder `programs`, with nothing of the checkout on the PATH."""
    env = node.env | {"PATH": f"{programs}:/usr/bin:/bin"}
    done = subprocess.run(
        ["mesh", *words], env=env, cwd=node.project, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_wheel_has_every_file_and_runs_the_demo_under_uv(clone, tmp_path, nodes):
    run(UV, "build", "--python", sys.executable, "--out-dir", tmp_path, cwd=clone)
    [wheel] = tmp_path.glob("*.whl")
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    assert packed == set(run("git", "ls-files", "mesh", "mcp_node", cwd=clone).splitlines())

    places = {"UV_TOOL_DIR": str(tmp_path / "tools"), "UV_TOOL_BIN_DIR": str(tmp_path / "bin")}
    install = ("tool", "install", "--compile-bytecode", "--python", sys.executable, wheel)
    run(UV, *install, cwd=tmp_path, **places)
    shutil.rmtree(clone)
    assert "revok" in use(nodes.add(), tmp_path / "bin", "demo").lower()


def test_a_git_url_runs_the_demo_under_pipx(clone, tmp_path, nodes):
    places = {f"PIPX_{name}": str(tmp_path / name) for name in ("HOME", "BIN_DIR", "MAN_DIR")}
    run(BIN / "pipx", "install", f"git+{clone.as_uri()}", cwd=tmp_path, **places)
    shutil.rmtree(clone)
    assert "revok" in use(nodes.add(), tmp_path / "BIN_DIR", "demo").lower()


def instructions(kind):
    return re.findall(rf"^{kind} (.*)", (ROOT / "Dockerfile").read_text(), re.MULTILINE)


def test_the_files_that_the_image_copies_make_a_wheel(clone, tmp_path):
    let_in = (clone / ".dockerignore").read_text().split()
    for *sources, target in map(str.split, instructions("COPY")):
        for name in sources:
            assert f"!{name}" in let_in
            place = tmp_path / target.lstrip("/") / (name if target.endswith("/") else "")
            place.parent.mkdir(exist_ok=True)
            (clone / name).rename(place)
    run(UV, "build", "--wheel", "--python", sys.executable, cwd=tmp_path / "src")


def test_the_entry_command_joins_carries_mail_and_comes_back(nodes):
    a, b = nodes.mesh("a", "b")
    b.call("register_agent", who="backend", name="backend")
    a.sees("backend:b")
    b.down()

    image = dict(pair.split("=") for line in instructions("ENV") for pair in shlex.split(line))
    carrier = nodes.add(env=image | {"MESH_HOME": None})
    invite = f"{a.run('invite')['code']}@{a.address}"
    carrier.env |= {"MESH_HOME": str(carrier.home), "MESH_INVITE": invite}
    [entry] = map(json.loads, instructions("CMD"))

    def container():
        return subprocess.Popen(entry, env=carrier.env, cwd="/", stdin=subprocess.DEVNULL)

    first = container()
    eventually(lambda: a.status()["peers_online"] == 1)
    sent = a.run("send", "backend:b", "Carried overnight.")["message_id"]
    eventually(lambda: a.run("trace", sent)["recipients"][0]["status"] == "carried")
    a.down()
    first.terminate()  # as `docker stop` does
    assert first.wait(60) == 0

    second = container()  # with the same volume, and the invite that is now used up
    eventually(lambda: carrier.status()["device"] == "carrier")
    [mail] = b.run("inbox", "--as", "backend", "--wait", 100)["messages"]
    assert mail["body"] == "Carried overnight."
    second.terminate()
    assert second.wait(60) == 0
