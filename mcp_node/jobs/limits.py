"""The bounds on jobs: those that the owner sets, and those that are fixed."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field


def _absolute(folder: Path) -> Path:
    if not (expanded := folder.expanduser()).is_absolute():
        raise ValueError("must start with / or ~")
    return expanded


class JobSettings(BaseModel):
    """The table `[jobs]` in `config.toml`."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    folders: list[Annotated[Path, AfterValidator(_absolute)]] = []
    """Where this device's own agents may run jobs, besides their projects."""
    allow_writes: bool = True
    """Whether this device's own agents may ask for writes. Other devices go by their grants."""
    max_running: int = Field(4, ge=1)
    """Workers at once, at each depth. Each host takes 200 to 500 MB of memory."""
    max_minutes: float = Field(120, gt=0)
    """The longest turn. It bounds what a worker that loops can spend."""


MAX_DEPTH = 2
"""An agent's worker may start a worker, and that one may not."""

ASK_WAIT_S = 240
"""How long `ask_agent` waits unless told otherwise. Codex gives up on a tool at 300."""

MAX_TEXT_BYTES = 200_000
"""A task, a follow-up or an answer. With our words around it, it fits the body of one message."""

MAX_NOTE_BYTES = 4_000
"""A milestone, or one step of a worker in the journal. The transcript has each step whole."""

MAX_PATH = 1024
"""A job's folder, in characters. It is the longest path that macOS has."""

MAX_WAITING = 100
"""Turns that one device may have waiting here, so that no device can fill the disk with them."""

MAX_REPORTS = 200
"""Milestones and messages in one turn, so that a worker that loops cannot flood its asker."""

COMMAND_LIFETIME_S = 7 * 86_400
"""How long a start, a follow-up or a cancel waits for a device that is away."""

HISTORY_S = 30 * 86_400
"""How long a job's journal is kept after its last event."""

CATALOG_LIFETIME_S = 600
"""How long a host's list of models is believed. Asking for it takes from 0.2 to 3 seconds."""

CATALOG_WAIT_S = 30
"""How long a host may take to list its models."""

CHECK_WAIT_S = CATALOG_WAIT_S + 10
"""How long another device may take to check a route, for which it may need that list."""

CANCEL_WAIT_S = 15
"""How long a cancel waits to hear that the worker has ended."""

EXIT_WAIT_S = 5
"""How long a host that has answered may take to save its conversation and exit."""

GUARD_WAIT_S = 12
"""How long a guard may take to end a process tree. It gives up by itself after ten seconds."""

HOST_LINE_BYTES = 32 * 1024 * 1024
"""One event from a host. An image that a worker reads comes as one line."""

COMPLAINT_BYTES = 1_000
"""How much of the end of a host's error output goes into the reason for a failure."""
