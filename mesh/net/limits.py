"""Every bound and interval of the network layer, with what it protects."""

KIB = 1024
MIB = 1024 * KIB

# Frames

MAX_FRAME_BYTES = 4 * MIB + 64 * KIB
"""Bounds the memory that one member can make a link hold. It fits the largest gossip frame."""

MAX_STRANGER_FRAME_BYTES = 1 * MIB
"""The same before membership is settled. It fits the roster of a few thousand devices."""

CHUNK_BYTES = 64 * KIB
"""The largest WebSocket message. Frames are cut up so that a slow transfer shows signs of life."""

MAX_BACKLOG_BYTES = 32 * MIB
"""A peer that falls this far behind loses its link, and catches up on the next one."""

# Liveness

TICK_S = 2.0
"""How often an idle link carries a keep-alive. Idle CPU is inversely proportional to it."""

SILENT_TICKS = 5
"""A link that is silent for this many ticks is dead. Fewer would not outlast TCP's retries."""

PING_TIMEOUT_S = 2.0
"""How long a link has to prove itself when another one is waiting to take its place."""

CLOSE_TIMEOUT_S = 2.0
"""How long a closing link may take to deliver its last frames."""

# Strangers

MAX_STRANGERS = 64
"""Accepted connections that have not shown membership. It leaves room under macOS's 256 files."""

HANDSHAKE_TIMEOUT_S = 10.0
"""From the first packet to an open link, at either end."""

SETTLE_TIMEOUT_S = 30.0
"""From an open link to settled membership."""

# Dialling

CONNECT_TIMEOUT_S = 5.0
"""For the TCP and TLS handshakes with one address. It allows two lost SYNs."""

STAGGER_S = 0.1
"""The head start of each address over the next one: the least that RFC 8305 recommends."""

MAX_ADDRESSES = 16
"""Addresses kept for one device from one source."""

MAX_RACED = 128
"""Addresses tried in one race, however many mDNS or a tailnet offers."""

FIRST_RETRY_S = 0.25
RECENT_RETRY_S = 8.0
RECENT_S = 300.0
LONGEST_RETRY_S = 60.0
"""Retries slow down to the second figure while a device is recently gone, then to the last."""

YIELD_S = 0.5
"""How long a device leaves the other end to dial, when both have reason to."""

STEADY_S = 5.0
"""A link that ends sooner counts as a failed dial, so that a refusal cannot cause a storm."""

CLONE_MEMORY_S = 150.0
"""How long a cloned home is reported after the last sign of it: two of the slowest retries."""

# Discovery

WATCH_S = 3.0
"""How often this device's own addresses are read."""

SEARCH_S = 60.0
"""How often the LAN and the tailnet are asked again while a wanted device is missing."""

SEARCH_AFTER_S = 0.25
"""The head start of an address that was given, before the LAN and the tailnet are asked."""

BROWSE_S = 5.0
"""How long a device that is joining waits for mDNS. It allows for one lost query."""

MAX_SIGHTINGS = 1024
"""mDNS services tracked at once."""

MAX_TAILNET_PEERS = 64
"""Tailnet machines tried in one search, so that a company's tailnet is never swept."""

TAILNET_RECHECK_S = 600.0
"""How long a tailnet machine that was tried is left alone."""
