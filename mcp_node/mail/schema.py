"""Mail's tables: each message once, and a copy of it for each recipient.

A copy for an agent of this device is `here`: it is that agent's mail. Any other copy is the
sender's record of what it has heard. So mail within one device has a single, true status.
"""

SCHEMA = [
    """
    CREATE TABLE messages (
        event_id INTEGER PRIMARY KEY,
        id TEXT NOT NULL,
        from_device TEXT NOT NULL,
        from_device_name TEXT NOT NULL,
        from_agent_id TEXT,
        from_name TEXT NOT NULL,
        from_team TEXT NOT NULL,
        from_role TEXT NOT NULL,
        to_team TEXT NOT NULL,
        subject TEXT,
        kind TEXT,
        reply_to TEXT,
        need_reply INTEGER NOT NULL,
        urgent INTEGER NOT NULL,
        wake INTEGER NOT NULL,
        late INTEGER NOT NULL,
        sent_at REAL NOT NULL,
        lifetime_s REAL NOT NULL,
        stored_at REAL NOT NULL,
        body TEXT NOT NULL
    );
    CREATE INDEX messages_by_id ON messages (id);

    CREATE TABLE copies (
        event_id INTEGER NOT NULL,
        agent_id TEXT NOT NULL,
        name TEXT NOT NULL,
        device TEXT NOT NULL,
        here INTEGER NOT NULL,
        status TEXT NOT NULL,
        wake_status TEXT NOT NULL,
        reason TEXT,
        expires_at REAL,  -- NULL once the copy is no longer waiting to be read
        delivery TEXT,    -- the mesh's id for the letter, while it is on its way
        carried_at REAL,
        delivered_at REAL,
        woken_at REAL,
        read_at REAL,
        settled_at REAL,
        PRIMARY KEY (event_id, agent_id)
    ) WITHOUT ROWID;
    CREATE INDEX copies_read ON copies (agent_id, event_id) WHERE here AND read_at IS NOT NULL;
    CREATE INDEX copies_unread ON copies (agent_id, event_id) WHERE here AND status = 'delivered';
    CREATE INDEX copies_open ON copies (expires_at) WHERE expires_at IS NOT NULL;
    CREATE INDEX copies_under_way ON copies (delivery) WHERE delivery IS NOT NULL;

    CREATE TABLE mail_owner (device TEXT NOT NULL);

    -- Copies whose sender, on another device, has yet to be told of a change.
    CREATE TABLE unreported (
        event_id INTEGER NOT NULL,
        agent_id TEXT NOT NULL,
        PRIMARY KEY (event_id, agent_id)
    ) WITHOUT ROWID;
    """,
    """
    -- `mcp_node.mail.deadlines` explains this.
    CREATE TABLE deadlines (first INTEGER PRIMARY KEY, due REAL NOT NULL);
    CREATE INDEX deadlines_by_due ON deadlines (due);
    INSERT INTO deadlines SELECT event_id - event_id % 256 AS first, min(expires_at)
        FROM copies WHERE expires_at NOT NULL GROUP BY first;
    DROP INDEX copies_open;
    """,
    """
    -- A commit writes a page for each table and index that it touches, so these are few.

    -- A letter in the outbox is tagged with its message's id. Those queued until now are not.
    CREATE TABLE untagged (delivery TEXT, event_id INTEGER, PRIMARY KEY (delivery, event_id))
        WITHOUT ROWID;
    INSERT INTO untagged SELECT DISTINCT delivery, event_id FROM copies WHERE delivery IS NOT NULL;
    DROP INDEX copies_under_way;

    DROP INDEX copies_read;
    DROP INDEX copies_unread;
    CREATE INDEX copies_held ON copies (
        agent_id, iif(status = 'delivered', 2, read_at IS NOT NULL), event_id
    ) WHERE here;

    -- `mcp_node.mail.ids` explains this.
    CREATE TABLE message_ids (id TEXT, event_id INTEGER, PRIMARY KEY (id, event_id)) WITHOUT ROWID;
    INSERT INTO message_ids SELECT id, event_id FROM messages INDEXED BY messages_by_id
        WHERE +event_id <= (SELECT max(event_id) FROM messages) / 64 * 64 ORDER BY id;
    DROP INDEX messages_by_id;

    -- `mcp_node.mail.unreported` explains this.
    ALTER TABLE copies ADD COLUMN flagged INTEGER NOT NULL DEFAULT 0;
    UPDATE copies SET flagged = 1 WHERE (event_id, agent_id) IN unreported;
    CREATE TABLE marks (first INTEGER PRIMARY KEY);
    INSERT INTO marks SELECT DISTINCT event_id - event_id % 64 FROM unreported;
    DROP TABLE unreported;
    ALTER TABLE marks RENAME TO unreported;

    ALTER TABLE mail_owner ADD COLUMN first_event_id INTEGER NOT NULL DEFAULT 1;
    """,
]
