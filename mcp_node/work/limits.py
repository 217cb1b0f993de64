"""The bounds and intervals of the board, each with what it protects."""

MAX_RESOURCES = 100
"""Resources in one request, once braces are expanded. Every pair of two requests is compared."""

MAX_RESOURCE_CHARACTERS = 8192
"""All the resources of one request. It keeps a lease within one small record."""

MAX_RESOURCE_LENGTH = 1024
"""One resource. It is the longest path on macOS."""

MAX_WILDCARDS = 12
"""`*` and `**` in one pattern. Real ones have three or four."""

MAX_SEARCHED_CHARACTERS = 256
"""Text that lies between two wildcards, in one request: the only part that costs a search."""

MAX_EVENT_CHARACTERS = 20_000
"""One task, plan or report as JSON. A task and its latest report then fit in one result."""

MAX_OPEN_TASKS = 2000
"""Open tasks of a team. Each is a record that every member keeps."""

MAX_LEASES = 100
"""Leases of one agent. Every request is compared with each."""

DEFAULT_LEASE_S = 30 * 60
LONGEST_LEASE_S = 24 * 3600

ANSWER_TIMEOUT_S = 3.0
"""How long a device that seems to be there gets to answer. Less would misjudge a busy laptop."""

SUSPECT_TIMEOUT_S = 0.25
"""The same for one that has just let that time pass, so that a shut lid costs the team one wait."""

CONTENTION_TIMEOUT_S = 10.0
"""How long a request stands back for rivals that are still asking, before it is refused."""

ABANDONED_AFTER_S = 3600
"""How long an agent must be offline and silent before its claim can be taken over."""

UNKNOWN_SKEW_S = 86_400
"""How far behind we assume a clock may be when we have never compared it with ours."""

CARRIED_EVENTS = 5000
"""How many of the newest events the mesh keeps for devices that are new or away."""

HISTORY_S = 90 * 86_400
"""How long this device keeps the events of finished things, for `mesh log`."""

STALE_AFTER_S = 14 * 86_400
"""When a conflict that nobody resolved, or a plan that belongs to no task, is dropped."""
