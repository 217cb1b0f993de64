"""`kill -9` of either node at each stage, then a retry: one worker, and one outcome."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pytest

from mesh.errors import MeshError
from tests.support.jobs import Asker, await_links, cue, living, office, seat
from tests.support.model import Hold, Read, Say, Shell
from tests.support.nodes import eventually

pytestmark = pytest.mark.hosts

OUTCOMES = {"completed", "failed", "cancelled", "interrupted"}


@pytest.fixture(scope="module")
def devices(shared_nodes, desk):
    laptop, station = office(shared_nodes, desk, "laptop", "station", max_running=1)
    station.run("allow", "laptop", "run", "--in", desk.project, "--yes")
    return {"laptop": laptop, "station": station}


class Scene:
    """One job from the laptop. Each stage takes it that far, and kills the victim there."""

    def __init__(self, desk, devices, victim):
        self.desk, self.victim = desk, devices[victim]
        self.laptop, self.station = devices["laptop"], devices["station"]
        self.asker = Asker(self.laptop, device="station")
        self.task, self.hold = cue(), Hold()
        self.script = desk.model.on(self.task, self.hold, Say("Done."))

    def dispatch(self):
        return self.asker.dispatch(self.task, request_id="the-one")

    def being_checked(self):
        with ThreadPoolExecutor() as pool, frozen(self.station) as station_pid:
            attempt = pool.submit(self.dispatch)
            self.laptop.sees(f"{self.asker.name}:laptop")
            if self.victim is self.station:
                os.kill(station_pid, signal.SIGKILL)
            else:
                self.laptop.kill()
            assert attempt.exception() is not None

    def queued(self):
        self.desk.model.on(other := cue(), blocking := Hold())
        Asker(self.station).dispatch(other)
        blocking.wait()
        job_id = self.dispatch()
        eventually(
            lambda: job_id in [job["job_id"] for job in self.station.call("list_jobs")["jobs"]]
        )
        self.victim.kill()
        blocking.release()

    def running(self):
        self.dispatch()
        self.hold.wait()
        self.victim.kill()

    def answered_but_unheard(self):
        job_id = self.dispatch()
        self.hold.wait()
        with frozen(self.laptop) as laptop_pid:
            self.hold.release()
            assert self.station.shell("jobs", "follow", job_id).returncode == 0
            if self.victim is self.laptop:
                os.kill(laptop_pid, signal.SIGKILL)
            else:
                self.station.kill()


@contextmanager
def frozen(node):
    pid = node.status()["pid"]
    os.kill(pid, signal.SIGSTOP)
    try:
        yield pid
    finally:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)


@pytest.mark.parametrize("victim", ["laptop", "station"])
@pytest.mark.parametrize("stage", ["being_checked", "queued", "running", "answered_but_unheard"])
def test_a_retry_after_a_crash_gives_one_worker_and_one_outcome(desk, devices, victim, stage):
    scene = Scene(desk, devices, victim)
    getattr(scene, stage)()
    scene.victim.up()
    await_links(devices.values())

    job_id = scene.dispatch()
    scene.hold.release()

    outcome = "interrupted" if (victim, stage) == ("station", "running") else "completed"
    assert scene.asker.settled(job_id)["status"] == outcome
    assert [kind for kind in scene.asker.kinds(job_id) if kind in OUTCOMES] == [outcome]
    assert [message["kind"] for message in scene.asker.mail()] == [f"job_{outcome}"]
    assert len(scene.script.requests) == 1
    there = scene.station.call("list_jobs", limit=100)["jobs"]
    assert [job["job_id"] for job in there if job["task"] == scene.task] == [job_id]


@pytest.mark.parametrize(
    ("host", "end"),
    [("claude-code", "kill"), ("codex", "kill"), ("opencode", "kill"), ("codex", "down")],
)
def test_a_worker_ends_with_its_node_and_a_follow_up_continues_it(desk, nodes, host, end):
    node = seat(nodes.add(), desk).up()
    asker = Asker(node, agent=host)
    task, more, hold = cue(), cue(), Hold()
    # Codex alone gives a read-only worker a shell, in a session of its own.
    busy = Shell("sleep 600") if host == "codex" else Read(desk.project / "README")
    desk.model.on(task, busy, hold)
    resumed = desk.model.on(more, Say("Carrying on."))
    job_id = asker.dispatch(task)
    session_id = asker.started(job_id)
    eventually(lambda: hold.reached.is_set() or ["sleep", "600"] in living(desk))

    getattr(node, end)()

    eventually(lambda: living(desk) == [])
    node.up()
    assert asker.status(job_id)["status"] == "interrupted"
    assert f"job-{job_id}:a" not in node.addresses()
    asker.follow_up(job_id, more)
    job = asker.settled(job_id)
    assert (job["answer"], job["session_id"]) == ("Carrying on.", session_id)
    assert task in resumed.requests[0]


def test_an_ask_that_the_relay_sends_again_starts_no_second_worker(desk, nodes):
    node = seat(nodes.add(), desk).up()
    script = desk.model.on(task := cue(), hold := Hold())
    client = node.agent("asker")
    asking = client.begin("ask_agent", agent="claude-code", prompt=task)
    hold.wait()
    node.kill()
    with pytest.raises(MeshError, match="The job is interrupted"):
        client.finish(asking)
    assert len(script.requests) == len(node.call("list_jobs")["jobs"]) == 1
