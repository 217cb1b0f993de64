"""The parent of a worker: `python -I -S guard.py LIFELINE LOCK PROGRAM [ARGUMENT...]`.

It ends the program, and all that the program started, when the program exits or the lifeline is
cut. The lifeline is a pipe whose other end only the node holds, so the kernel cuts it however the
node dies. Hosts start their shells in new sessions, which is why a process group would not do.

Every job waits for this to start, so whatever it can import after the program is running, it does.
"""

# `signal` only adds enums to this, and they are slow to load.
import _signal as signal  # type: ignore[import-not-found]
import fcntl
import os
import sys
import time

# Without `site`, not even our own package is on the path.
sys.path.append(os.path.dirname(os.path.dirname(os.path.dirname(__file__))))

from mcp_node.system import adopt_orphans, signal_on_parent_death

GRACE_S = 2.0
"""From SIGTERM to SIGKILL. Hosts use it to save their conversation, which takes milliseconds."""

STARTED_S = 5.0
"""By then a host has started, and work that the guard does no longer slows it down."""


def main(lifeline: int, lock: str, command: list[str]) -> int:
    os.set_inheritable(lifeline, False)
    if lock:
        # The guard of a node that crashed may still be ending this job's last worker.
        fcntl.flock(os.open(lock, os.O_RDONLY), fcntl.LOCK_EX)
    adopt_orphans()
    child = os.fork()
    if child == 0:
        _become(command)
    status = _wait(child, lifeline)
    if _has_children():
        _end_descendants()
    return status


def _become(command: list[str]) -> None:
    try:
        signal_on_parent_death(signal.SIGTERM)
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        os.execv(command[0], command)
    except OSError as error:
        print(f"cannot run {command[0]}: {error.strerror}", file=sys.stderr, flush=True)
    finally:
        os._exit(127)


def _wait(child: int, lifeline: int) -> int:
    """The child's exit status as a shell would give it, or that of SIGTERM if it must be ended."""
    import threading
    from queue import Empty, SimpleQueue

    statuses: SimpleQueue[int] = SimpleQueue()

    def give_up(*_: object) -> None:
        statuses.put(128 + signal.SIGTERM)

    def watch_lifeline() -> None:
        os.read(lifeline, 1)
        give_up()

    def reap() -> None:
        while (ended := os.wait())[0] != child:
            pass
        code = os.waitstatus_to_exitcode(ended[1])
        statuses.put(code if code >= 0 else 128 - code)

    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, give_up)
    for watch in (watch_lifeline, reap):
        threading.Thread(target=watch, daemon=True).start()
    try:
        return statuses.get(timeout=STARTED_S)
    except Empty:
        _load_psutil()  # an upgrade could remove it before a long turn is over
        return statuses.get()


def _load_psutil() -> None:
    if "psutil" not in sys.modules:
        import site

        site.main()
        import psutil  # noqa: F401


def _has_children() -> bool:
    """Without a child there is no descendant, and so no need to search all processes for one."""
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def _end_descendants() -> None:
    _load_psutil()
    import contextlib

    import psutil

    def is_alive(process: psutil.Process) -> bool:
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.Error:
            return False

    # Those once seen are remembered: on macOS, an orphan is no longer a descendant.
    known: set[psutil.Process] = set()
    started = time.monotonic()
    while (waited := time.monotonic() - started) < 5 * GRACE_S:
        new = set(psutil.Process().children(recursive=True)) - known
        known |= new
        if not new and not any(map(is_alive, known)):
            return
        for process in known if waited > GRACE_S else new:
            with contextlib.suppress(psutil.Error):
                process.send_signal(signal.SIGKILL if waited > GRACE_S else signal.SIGTERM)
        time.sleep(min(0.002 + waited / 4, 0.1))


if __name__ == "__main__":
    # Not `sys.exit`: the job would wait for the interpreter to tidy up.
    os._exit(main(int(sys.argv[1]), sys.argv[2], sys.argv[3:]))
