"""Telling people and agents that mail did not wake anyone."""

import asyncio
import time
from contextlib import suppress

from mcp_node.agents.caller import Client
from mcp_node.agents.model import Agent
from mcp_node.core import Core
from mesh.device import Incoming
from mesh.store import Row

_HELD = "wake.held"
_REPEAT_AFTER_S = 600
_STATUS_LINE_MS = 5000


class Notices:
    def __init__(self, node: Core) -> None:
        self._node = node
        self._said: dict[tuple[str, ...], float] = {}
        node.device.on_message(_HELD, self._hear_of_hold)

    def budget_spent(self, agent: Agent, limit: str, copies: list[Row]) -> None:
        """Both ends are told, or each would wait for the other."""
        with self._node.store.transaction():
            if self._is_news("spent", agent.id):
                text = (
                    f"Mail no longer wakes you, because you have had {limit}. It still arrives, "
                    "and wakes resume with time or when your user types."
                )
                self._node.mail.notify(agent, text, wake=False)
            for copy in copies:
                sender_id, device = copy["from_agent_id"], copy["from_device"]
                if device == self._node.device.id:
                    self._tell_sender(self._node.agents.get(sender_id), agent)
                elif self._node.device.member(device) and self._is_news(
                    "sent", sender_id, agent.id
                ):
                    payload = f"{sender_id} {agent.id}".encode()
                    self._node.device.send(device, _HELD, payload, ttl_s=_REPEAT_AFTER_S)

    async def status_line(self, agent: Agent, client: Client) -> None:
        """For a host that cannot be woken, if it runs in tmux. No key is pressed."""
        server, pane = client.env.get("TMUX", "").rsplit(",", 2)[0], client.env.get("TMUX_PANE")
        if not (server and pane and self._is_news("shown", agent.id, quiet_s=5)):
            return
        # tmux would expand `#(command)` and `%` in a name.
        text = f"teammesh: mail for {agent.name}".replace("#", "##").replace("%", "%%")
        words = ["-S", server, "display-message", "-t", pane, "-d", str(_STATUS_LINE_MS), text]
        quiet = asyncio.subprocess.DEVNULL
        with suppress(OSError):
            tmux = await asyncio.create_subprocess_exec("tmux", *words, stdout=quiet, stderr=quiet)
            await tmux.wait()

    def _hear_of_hold(self, incoming: Incoming) -> None:
        sender, recipient = map(self._node.agents.get, incoming.payload.decode().split(" "))
        if recipient and recipient.device == incoming.sender:
            self._tell_sender(sender, recipient)

    def _tell_sender(self, sender: Agent | None, recipient: Agent) -> None:
        agents = self._node.agents
        if sender and agents.is_local(sender) and self._is_news("held", sender.id, recipient.id):
            text = (
                f"Your mail to {agents.address(recipient)} was delivered but woke nobody: that "
                "agent has used up its wake budget. Do not wait for an answer."
            )
            self._node.mail.notify(sender, text, wake=False)

    def _is_news(self, *topic: str, quiet_s: float = _REPEAT_AFTER_S) -> bool:
        now = time.monotonic()
        if news := now >= self._said.get(topic, now):
            self._said = {key: until for key, until in self._said.items() if until > now}
            self._said[topic] = now + quiet_s
        return news
