"""Agents and repositories for the board's tests."""

import subprocess
from pathlib import Path

import pytest

from mesh.errors import MeshError
from tests.support.nodes import eventually


class Worker:
    """An agent that calls as `mesh call --as` does: `worker.claim_task(task_id=...)`."""

    def __init__(self, node, name, team, cwd=None, **profile):
        self.node, self.name, self.team, self.cwd = node, name, team, cwd
        self.address = f"{name}:{node.name}"
        self.heard = []
        self.id = self.register_agent(name=name, **profile)["agent_id"]

    def __getattr__(self, tool):
        return lambda **arguments: self.node.call(
            tool, who=self.name, team=self.team, cwd=self.cwd, **arguments
        )

    def refused(self, tool, **arguments):
        with pytest.raises(MeshError) as caught:
            getattr(self, tool)(**arguments)
        return caught.value.as_json()

    def reserve(self, *resources, **options):
        return self.reserve_resources(resources=resources, **options)

    def task(self, title="A task", **fields):
        return self.create_task(title=title, **fields)["task_id"]

    def state(self, section):
        return self.get_project_state(include=[section])[section]

    def statuses(self):
        return {task["task_id"]: task["status"] for task in self.state("tasks")}

    def sees(self, task_id, status="ready"):
        eventually(lambda: self.statuses().get(task_id) == status)

    def sees_all(self, task_ids):
        eventually(lambda: set(task_ids) <= set(self.statuses()))

    def holders(self):
        return [lease["holder"] for lease in self.state("leases")]

    def notices(self):
        self.heard += [m["body"] for m in self.get_inbox()["messages"] if m["kind"] == "notice"]
        return self.heard

    def is_told(self, *words):
        """Wait for a notice that has all these words."""
        return eventually(lambda: [n for n in self.notices() if all(w in n for w in words)])[0]


def acquainted(*workers):
    """Wait until each one's device knows of all the others."""
    wanted = {worker.address for worker in workers}
    for worker in workers:
        eventually(lambda w=worker: wanted <= {agent["address"] for agent in w.state("agents")})
    return workers


def git(folder, *arguments, env=None, check=True):
    identity = ["-c", "user.name=Pat", "-c", "user.email=pat@example.com"]
    return subprocess.run(
        ["git", *identity, *map(str, arguments)],
        cwd=folder,
        env=env or {"PATH": "/usr/bin:/bin", "HOME": str(folder)},
        capture_output=True,
        text=True,
        check=check,
    )


def repository(folder, origin="https://example.com/acme/shop.git"):
    """A repository with a first commit of its own."""
    folder = Path(folder)
    (folder / "src").mkdir(parents=True)
    (folder / "src/app.py").write_text(f"# {origin}\n")
    git(folder, "init", "-qb", "main")
    git(folder, "remote", "add", "origin", origin)
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "Start")
    return folder.resolve()


def clone(source, folder, origin="https://example.com/acme/shop.git"):
    git(source, "clone", "-q", source, folder)
    git(folder, "remote", "set-url", "origin", origin)
    return Path(folder).resolve()
