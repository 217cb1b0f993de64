"""The processes that read hosts' conversations on the node's behalf.

Parsing a 20 MB line or compiling the rules for secrets would hold up mail, and would stay in the
node's memory for good. So the node starts `server` when it first needs it and lets it go when it
is idle, and that starts `indexer` at the lowest priority when the search index is far behind.
Only masked text leaves this package.
"""
