"""The bounds on joining and greeting. All are guesses, set well above real use."""

# A stranger's first frame. It bounds the signatures that a stranger can make us check to about 650.
MAX_HELLO_BYTES = 64 * 1024
# From connecting until membership is settled, after which a silent peer loses its place.
GREETING_TIMEOUT_S = 10.0

# Statements travel in frames of about this size, and take effect a whole batch at a time.
STATEMENT_FRAME_BYTES = 48 * 1024
MAX_BATCH_BYTES = 8 * 1024 * 1024

# Knocks cost a stranger nothing, so only this many wait. Invites work however many do.
MAX_KNOCKS = 32
KNOCK_LIFETIME_S = 600.0
# A device that keeps knocking is announced to the other members no more often than this.
KNOCK_RELAY_INTERVAL_S = 10.0

# The keys of replacements that nobody approved are kept for a while, in case somebody still does.
NEXT_KEYS_KEPT = 16

MAX_OPEN_INVITES = 100
# Closed invites are remembered so that a late joiner is told what became of its code.
CLOSED_INVITES_KEPT = 100

# A device that waits for approval asks this often, and asks this many members at once.
KNOCK_INTERVAL_S = 1.0
MAX_CONTACTS = 8
# How long a device that leaves waits for a sign that it was heard, and one that is out is sought.
FAREWELL_S = 5.0

# Several times the backup of the largest roster that a link will carry.
MAX_BACKUP_BYTES = 64 * 1024 * 1024
