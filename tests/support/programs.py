"""The real agent programs, pinned in tests/package.json: `python -m tests.support.programs`.

They take more than a gigabyte, so they go in a cache that all checkouts share, in a folder named
for the pins. No package's install script is run.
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
    "kimi": FOLDER / "node_modules/.bin/kimi",
}
CONFORMANCE = FOLDER / "node_modules/.bin/conformance"


def missing():
    """What keeps the tests marked `hosts` from running here, or None."""
    if sys.platform != "linux" or os.geteuid() != 0:
        return "Linux and root, to keep the agent programs in a network namespace"
    for tool in ("node", "tmux", "git", "ip", "unshare", "nsenter"):
        if not shutil.which(tool):
            return f"the program `{tool}`"
    return None if FOLDER.exists() else "the agent programs: python -m tests.support.programs"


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
    print(FOLDER)
