"""The guard, with a shell in the place of a host."""

import asyncio
import os
import signal
import sys

import psutil
import pytest

from mcp_node.hosts.headless import HostFailed
from mcp_node.jobs import limits
from mcp_node.jobs.processes import HostLauncher
from tests.support.nodes import eventually

# A child in a session of its own that ignores SIGTERM, and whose parent has gone.
STUBBORN = """(setsid sh -c 'trap "" TERM; echo "{\\"pid\\": $$}"; exec sleep 600' &)"""

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets orphans be adopted")


@pytest.fixture
def shell(tmp_path):
    (tmp_path / "claude").symlink_to("/bin/sh")
    launcher = HostLauncher("claude-code", {"PATH": f"{tmp_path}:{os.defpath}"}, lock=tmp_path)
    return lambda script: launcher.start(["-c", script], tmp_path)


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@on_linux
async def test_a_daemon_does_not_outlive_a_host_that_exits(shell):
    async with shell(f"{STUBBORN}; read line") as program:
        daemon = (await program.receive())["pid"]
        assert not has_ended(daemon)
    assert has_ended(daemon)


@on_linux
async def test_a_cancelled_turn_leaves_nothing(shell):
    with pytest.raises(TimeoutError):  # noqa: PT012
        async with asyncio.timeout(None) as deadline, shell(f"{STUBBORN}; sleep 600") as program:
            daemon = (await program.receive())["pid"]
            deadline.reschedule(0)
            await program.receive()
    assert has_ended(daemon)


async def test_a_host_does_not_outlive_a_guard_that_is_killed(shell, monkeypatch):
    monkeypatch.setattr(limits, "EXIT_WAIT_S", 0)
    monkeypatch.setattr(limits, "GUARD_WAIT_S", 0)
    async with shell(
        """trap "" TERM; echo "{\\"pids\\": [$PPID, $$]}"; read a; sleep 600"""
    ) as program:
        guard, host = (await program.receive())["pids"]
        os.kill(guard, signal.SIGKILL)
    eventually(lambda: has_ended(host))


async def test_the_next_turn_waits_for_the_last_guard(shell, tmp_path):
    async with shell("""echo '{"ready": 1}'; read line; touch first-ended""") as first:
        await first.receive()
        async with shell("ls") as second:
            first.close_input()
            assert "first-ended" in await second.output()


async def test_an_exit_without_an_answer_is_a_failure_with_its_complaint(shell):
    async with shell("echo a greeting; echo '[1]'; echo 'out of luck' >&2; exit 3") as program:
        with pytest.raises(HostFailed, match=r"status 3 and gave no answer\. out of luck"):
            await program.receive()


async def test_a_host_has_three_pipes_and_nothing_else_of_the_node(shell, tmp_path):
    script = f"""{sys.executable} -c 'if True:
        import json, os, stat
        found = [n for n in range(200) if os.path.exists(f"/dev/fd/{{n}}")]
        print(json.dumps({{n: stat.S_ISFIFO(os.fstat(n).st_mode) for n in found}}))'"""
    with (tmp_path / "inherited").open("w") as inherited:
        os.set_inheritable(inherited.fileno(), True)
        async with shell(script) as program:
            assert await program.receive() == {"0": True, "1": True, "2": True}


async def test_a_host_that_has_ended_is_reported_in_its_own_words_even_if_it_is_written_to(shell):
    async with shell("echo bad config >&2; exit 3") as program:
        await program.ended(60)
        program.send({"method": "initialized"})
        with pytest.raises(HostFailed, match=r"status 3.*bad config"):
            await program.receive()
