"""The bounds on what local callers may ask, each with what it protects."""

MAX_BODY_BYTES = 256 * 1024
"""A message's body, in UTF-8. Larger things are files."""

MAX_REQUEST_BYTES = 4 * 1024 * 1024
"""One request on a local door. It holds the largest body even with every character escaped."""

MAX_RESULT_CHARACTERS = 45_000
"""One MCP result. Claude Code was seen to swap a result of 51,000 characters for a file path."""

PAGE_CHARACTERS = MAX_RESULT_CHARACTERS - 2_000
"""What a paged list may fill of a result. The rest is for its other fields and for notes."""

DEFAULT_WAIT_S = 50.0
"""The longest wait of a tool call where the host's timeout is unknown. The shortest seen is 60."""

LONGEST_WAIT_S = 3600.0
"""The longest wait of a caller that has no tool timeout: a script or the command line."""

MAIL_LIFETIME_S = 30 * 86_400
"""How long mail waits to be read, unless its sender chose less."""

MAIL_HISTORY_S = 60 * 86_400
"""How long a message is kept, so that it can be read again and traced."""

RETRY_WINDOW_S = 86_400
"""How long a `request_id` is remembered."""
