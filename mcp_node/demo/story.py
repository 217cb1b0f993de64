"""What the demo does and says. Each line under a command reports what the nodes answered."""

import shlex
import sys
import time

from mcp_node.cli.connection import Json
from mcp_node.cli.output import say, style
from mcp_node.demo.laptops import Laptop, laptops, wait_for
from mesh.errors import MeshError

TEAM = "shop"

_COLOURS = {"ana": "cyan", "ben": "yellow", "cho": "green"}
_AGENTS = {"ana": "backend", "ben": "frontend", "cho": "tests"}
_LONGEST_WORD = 40
_PAUSE_S = 0.25
_STORY_S = 11.0
"""Pauses stop after this long, so that a slow machine does not make a slow demo."""


def tell(*, quietly: bool) -> Json:
    narrator = Narrator(quietly=quietly)
    narrator.say("Three real nodes on this machine stand for three laptops. There is no server.")
    with laptops(*_AGENTS, team=TEAM) as (ana, ben, cho):
        story = Story(narrator, ana, ben, cho)
        story.join()
        story.mail()
        story.carried_mail()
        story.revocation()
    narrator.say()
    narrator.say(f"That took {narrator.seconds:.1f} s, and nothing of it is left.")
    narrator.say("For a mesh of your own:", style("mesh init NAME", "bold"))
    return {"seconds": round(narrator.seconds, 1), "shown": narrator.shown}


class Narrator:
    def __init__(self, *, quietly: bool) -> None:
        self.shown: list[str] = []
        self._quiet = quietly
        self._began = time.monotonic()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    def say(self, *parts: object) -> None:
        if not self._quiet:
            say(*parts)

    def heading(self, text: str) -> None:
        self._pause()
        self.say()
        self.say(style(text, "bold"))

    def run(self, laptop: Laptop, *words: str) -> Json:
        shown = [w if " " in w or len(w) <= _LONGEST_WORD else f"{w[:16]}..." for w in words]
        self.say(style(f"  {laptop.name} $", _COLOURS[laptop.name]), "mesh", shlex.join(shown))
        return laptop.mesh(*words)

    def outcome(self, text: str) -> None:
        self.shown.append(text)
        self.say(style(f"        {text}", "dim"))
        self._pause()

    def _pause(self) -> None:
        if not self._quiet and sys.stdout.isatty() and self.seconds < _STORY_S:
            time.sleep(_PAUSE_S)


class Story:
    def __init__(self, narrator: Narrator, ana: Laptop, ben: Laptop, cho: Laptop) -> None:
        self._heading, self._run, self._outcome = narrator.heading, narrator.run, narrator.outcome
        self._all = self._ana, self._ben, self._cho = ana, ben, cho

    def join(self) -> None:
        self._heading("1. Ana founds a mesh, and two teammates join")
        self._run(self._ana, "init", TEAM)
        code = self._run(self._ana, "invite", "--uses", "2")["code"]
        address = f"127.0.0.1:{self._ana.look('node_status')['peer_port']}"
        for laptop in (self._ben, self._cho):
            self._run(laptop, "join", code, "--address", address)
        for laptop in self._all:
            laptop.look("register_agent", name=_AGENTS[laptop.name], team=TEAM)
        wait_for("the agents", lambda: all(len(_agents(each)) == 3 for each in self._all))
        self._outcome(f"all three see the agents {', '.join(_agents(self._cho))}")

    def mail(self) -> None:
        self._heading("2. Their agents mail each other")
        self._send(self._ana, self._ben, "GET /orders now pages by cursor.")
        self._read(self._ben)
        self._send(self._ben, self._ana, "Thanks, I have switched the list over.")
        self._read(self._ana)

    def carried_mail(self) -> None:
        self._heading("3. Mail arrives though its two ends are never on together")
        text = "Please rerun the checkout suite."
        self._run(self._cho, "down")
        sent = self._send(self._ana, self._cho, text)
        wait_for("a carrier", lambda: _status(self._ana, sent) == "carried")
        leaks = self._ben.files_holding(text)
        self._outcome(f"carried by ben, sealed: the text is in {leaks} of his files")
        self._run(self._ana, "down")
        self._run(self._cho, "up")
        self._read(self._cho)

    def revocation(self) -> None:
        self._heading("4. Cho's laptop is stolen")
        self._run(self._ana, "up")
        self._run(self._ana, "key", "revoke", "cho")
        wait_for("the revocation", lambda: len(_agents(self._ben)) == 2)
        self._outcome(f"ben has heard, and now sees {', '.join(_agents(self._ben))}")
        wait_for("the refusal", lambda: self._cho.look("node_status")["problems"])
        try:
            sent = self._send(self._cho, self._ben, "Send me the deploy key.")
            self._outcome(f"it is {_status(self._cho, sent)}, and no member will take it")
        except MeshError as refusal:
            self._outcome(f"refused ({refusal.code})")
        problem = self._run(self._cho, "status")["problems"][0]
        self._outcome(problem["message"].partition(". ")[0])

    def _send(self, sender: Laptop, recipient: Laptop, text: str) -> str:
        to = f"{_AGENTS[recipient.name]}:{recipient.name}"
        return str(self._run(sender, "send", to, text, "--as", _AGENTS[sender.name])["message_id"])

    def _read(self, laptop: Laptop) -> None:
        inbox = self._run(laptop, "inbox", "--as", _AGENTS[laptop.name], "--wait", "45")
        if not inbox["messages"]:
            raise MeshError("demo_failed", f"The mail for {laptop.name} did not arrive.")
        for message in inbox["messages"]:
            self._outcome(f"from {message['from_address']}: {message['body']}")


def _agents(laptop: Laptop) -> list[str]:
    return sorted(agent["address"] for agent in laptop.look("list_agents")["agents"])


def _status(laptop: Laptop, message_id: str) -> str:
    return str(laptop.look("trace_message", message_id=message_id)["recipients"][0]["status"])
