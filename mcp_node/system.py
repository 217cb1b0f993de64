"""What differs between Linux and macOS, and what the operating system knows about the user.

The command line imports this on every run, so heavier modules are imported where they are used.
"""

import os
import stat
import sys

from mesh.errors import MeshError

# The size of `sockaddr_un.sun_path`, less its closing zero.
MAX_SOCKET_PATH = 103 if sys.platform == "darwin" else 107


def socket_path(folder: str, name: str) -> str:
    """Where the Unix socket `name` of a private `folder` is.

    That is in the folder, unless the path would be too long for a socket. Then it is in a private
    folder under /tmp, which unlike $TMPDIR is the same for every process of the user.
    """
    path = os.path.join(folder, name)
    if len(os.fsencode(path)) <= MAX_SOCKET_PATH:
        return path

    import hashlib

    short = f"/tmp/teammesh-{os.getuid()}"
    os.makedirs(short, mode=0o700, exist_ok=True)
    found = os.lstat(short)
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise MeshError(
            "not_allowed",
            f"{short} is not a private folder of yours. Remove it, or use a shorter MESH_HOME.",
        )
    return os.path.join(short, hashlib.sha256(os.fsencode(path)).hexdigest()[:32])


def login_name() -> str:
    import getpass

    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user often has no entry in /etc/passwd
        return f"user-{os.getuid()}"


def node_command(request: dict[str, object]) -> list[str]:
    """The command line of a node. `-P` keeps the current folder out of its imports."""
    import json

    return [sys.executable, "-P", "-m", "mcp_node.daemon", json.dumps(request)]


def raise_file_limit() -> None:
    """macOS starts a process with 256 descriptors, which a few hundred agents would use up."""
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 8192 if hard == resource.RLIM_INFINITY else min(hard, 8192)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def adopt_orphans() -> None:
    """Make this process the parent of any descendant whose own parent ends. Linux only."""
    _prctl(36, 1)  # PR_SET_CHILD_SUBREAPER


def signal_on_parent_death(number: int) -> None:
    """Have the kernel send this process a signal when its parent ends. Linux only."""
    _prctl(1, number)  # PR_SET_PDEATHSIG


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value))
