"""The real agent programs, pinned in tests/package.json: `python -m tests.support.programs`.

They take more than a gigabyte, so they go in a cache that all checkouts share, in a folder named
for the pins. No package's install script is run. Kimi Code and the conformance suite need Node.js
24; where the machine's is older, one is taken from conda-forge with `micromamba`.
"""

import hashlib
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

PINS = Path(__file__).parents[1] / "package.json"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "teammesh-tests")
FOLDER = CACHE / hashlib.sha256(PINS.read_bytes()).hexdigest()[:12]

_PLATFORM = f"{sys.platform}-{'x64' if platform.machine() == 'x86_64' else 'arm64'}"
PROGRAMS = {
    "claude": FOLDER / f"node_modules/@anthropic-ai/claude-code-{_PLATFORM}/claude",
    "codex": FOLDER / "node_modules/.bin/codex",
    "opencode": FOLDER / f"node_modules/opencode-{_PLATFORM}/bin/opencode",
    "gemini": FOLDER / "node_modules/.bin/gemini",
}
NODE = CACHE / "node24/bin/node"
SCRIPTS = {name: [NODE, FOLDER / "node_modules/.bin" / name] for name in ("kimi", "conformance")}


def missing():
    """What keeps the tests marked `hosts` from running here, or None."""
    if sys.platform != "linux" or os.geteuid() != 0:
        return "Linux and root, to keep the agent programs in a network namespace"
    for tool in ("node", "tmux", "git", "ip", "unshare", "nsenter"):
        if not shutil.which(tool):
            return f"the program `{tool}`"
    if not (FOLDER.exists() and NODE.exists()):
        return "the agent programs: python -m tests.support.programs"
    return None


def install_node():
    if NODE.exists():
        return
    version = subprocess.check_output(["node", "--version"], text=True)
    if tuple(map(int, version.lstrip("v").split(".")[:2])) >= (24, 15):
        NODE.parent.mkdir(parents=True, exist_ok=True)
        NODE.unlink(missing_ok=True)
        NODE.symlink_to(shutil.which("node"))
    elif shutil.which("micromamba"):
        options = ["--yes", "--quiet", "--prefix", NODE.parents[1], "--channel", "conda-forge"]
        subprocess.run(["micromamba", "create", *options, "nodejs>=24.15"], check=True)
    else:
        sys.exit("Install Node.js 24.15 or newer, or micromamba, and run this again.")


def install():
    if FOLDER.exists():
        return
    CACHE.mkdir(parents=True, exist_ok=True)
    # Built aside and renamed, so that an interrupted install is never taken for a whole one.
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        staged = Path(scratch, "programs")
        staged.mkdir()
        shutil.copy(PINS, staged)
        options = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-package-lock"]
        subprocess.run(["npm", "install", *options], cwd=staged, check=True)
        staged.rename(FOLDER)


if __name__ == "__main__":
    install()
    install_node()
    print(FOLDER)
