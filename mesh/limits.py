"""Every bound and delay of gossip and delivery. Each is a judgement unless it names a source."""

KIB = 1 << 10
MIB = 1 << 20
DAY_S = 24 * 3600

# Sizes

MAX_PAYLOAD_BYTES = 3 * MIB
"""A message, call, reply or slot value. Mail of 256 KB can grow sixfold when escaped as JSON."""
MAX_RECORD_BYTES = MAX_PAYLOAD_BYTES + 4 * KIB
MAX_LABEL_LENGTH = 512
"""The characters of a slot, topic or lane."""
MAX_REASON_LENGTH = 200
"""What a recipient may say about a message that it refuses."""
MAX_ADDRESSES = 32
MAX_ADDRESS_LENGTH = 300
"""A DNS name and a port."""

# One link

BATCH_BYTES = 128 * KIB
"""Frames share a link message up to this size. A larger one would hold up the peer's loop."""
MAX_BATCH_ITEMS = 4096
"""The longest array on the wire: frames in a message, ids in a frame, mail in a receipt."""
CONGESTED_BYTES = 1 * MIB
"""With this much unsent on a link, records wait in the database instead of in memory."""
MAX_RELAY_BACKLOG_BYTES = 8 * MIB
"""With this much unsent, nothing is relayed, so that others cannot crowd out our own frames."""
MAX_BACKLOG_BYTES = 16 * MIB
"""With this much unsent, further frames are dropped. Retries and anti-entropy make up for them."""
CONGESTION_POLL_S = 0.02
GREEDY_TURN_S = 0.1
"""A link whose message took longer than this to handle is then left unread for as long."""

# What one author can make every member store, for each kind of record

MAX_RECORDS_PER_AUTHOR = 200_000
MAX_BYTES_PER_AUTHOR = 256 * MIB

# Time

MAX_SKEW_S = DAY_S
"""How far apart two clocks may be. Everything is kept this much longer than it asks."""
DOUBT_S = 3600
"""How long a leap of the clock is distrusted when there is no peer to ask."""
SWEEP_S = 60
SWEEP_ROWS = 2000
"""Rows looked at in one turn of pruning, so that it never holds up the loop."""
RETRY_STORAGE_S = 5
REPLACED_KEY_GRACE_S = 600
"""How long slots signed by a replaced key stay in view while their new signatures travel."""

# Anti-entropy

SYNC_S = 30
"""Between comparisons with one neighbour after another. Shorter repairs sooner, and costs CPU."""
RESYNC_S = 0.5
"""Changes of links or members that call for a comparison out of turn share one this often."""
BUCKET_IDS = 32
"""A bucket this small is listed instead of split: about the bytes of its 16 digests."""
MAX_BUCKET_DEPTH = 8
OFFER_S = 0.03
"""Ids are offered onward in batches this far apart. It is the delay of each hop but the first."""
FETCH_S = 3
MAX_FETCH_S = 30
"""A record is asked of another neighbour when the first has stalled, or is slow, this long."""
MAX_FETCHES = 100_000
MAX_OFFERS_PER_SYNC = 1_000_000
"""Ids that one neighbour's listings may make us read in `SYNC_S`."""

# Links and presence

FULL_MESH_DEVICES = 24
"""Up to this size, everyone links to everyone."""
RING_STRIDE = 4
"""In a larger mesh a device links both ways around a ring, at distances that grow by this factor:
6 links among 100 devices, and 10 among 1,000."""
PROBES = 4
"""In a large mesh, the most absent devices that one tries at a time, to find parts that have
drifted apart. It is also about how many try each."""
PROBES_WHEN_ALONE = 16
MAX_CORRESPONDENTS = 16
"""Links kept besides, to the devices most lately written to or called."""
CORRESPONDENT_S = 600
OVERLAY_S = 10
ANNOUNCE_S = 0.05
"""Changes of links within this time, for each `FULL_MESH_DEVICES` members, make one record."""
ANNOUNCE_SHORTCUT_S = 60
"""In a large mesh, a link that makes nobody newly reachable is announced no sooner than this."""
MAX_ANNOUNCED_LINKS = 1024
MAX_HOPS = 16
CLONE_BEAT_S = 5
CLONE_GONE_S = 20
"""A copy of this device that has been silent for this long is taken to have been stopped."""
REMEMBERED_BOOTS = 8

# Messages

MAX_TTL_S = 30 * DAY_S
MAX_QUEUED_MESSAGES = 100_000
MAX_QUEUED_BYTES = 1024 * MIB
"""Unconfirmed messages for one device. Past either bound, `send` is refused."""
WINDOW_MESSAGES = 1024
WINDOW_BYTES = 4 * MIB
"""Sent to one device and not yet confirmed. At 50 ms a crossing, this allows 8,000 a second."""
BUNDLE_MESSAGES = 64
BUNDLE_BYTES = 64 * KIB
"""Messages that wait together for a neighbour share a signature, up to this many and this size."""
GATHER_S = 0.001
MAX_GATHER_S = 0.008
"""After a bundle, the next is gathered this long for each message in it, up to the second figure.
A lone message delays nothing."""
CARRY_BATCH = 256
RECEIPT_DELAY_S = 0.02
"""Messages within this time share one disk sync and one signed receipt."""
PROMPT_RECEIPT_S = 3
"""With no receipt by then, a message goes to carriers."""
SLOW_LINK_BYTES_PER_S = 128 * KIB
"""Receipts are given as much longer as the queue would take at this rate, so that a slow link is
not filled with second copies."""
RESEND_S = 5
MAX_RESEND_S = 60
ORDER_WAIT_S = 5
"""How long messages wait for a predecessor while nothing in their lane arrives in order."""
MAX_HELD_MESSAGES = 20_000
MAX_HELD_BYTES = 32 * MIB
"""One sender's messages that wait in memory for predecessors. Further ones come again later."""
CACHED_LANES = 4096

# Sealing keys

ROTATE_S = 7 * DAY_S
KEEP_SEALING_KEY_S = MAX_TTL_S + 2 * MAX_SKEW_S
"""From when a key is replaced until no mail can need it."""
CACHED_BOXES = 1024

# Calls

MAX_OPEN_CALLS = 256
"""Calls of one device that are being answered at once."""
CALL_WINDOW = 1024
"""How far a call may be overtaken by later ones and still be told from a replay."""
MAX_CALLER_BOOTS = 256
KEPT_REPLIES = 256
KEPT_REPLY_BYTES = 8 * KIB
"""The latest small replies are kept, to be sent again if one was lost with its link."""
