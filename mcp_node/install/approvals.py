"""What an agent may do unasked, and what its host must ask its user about."""

# By name, so that a tool of a later version is not approved before anyone has seen it. Absent on
# purpose: whatever reads private files or runs something.
PRE_APPROVED = (
    *("register_agent", "unregister_self", "list_agents", "get_inbox", "get_delivery_status"),
    *("send_message", "send_message_by_id", "broadcast", "broadcast_to_role"),
    *("acknowledge_message", "withdraw_message"),
    *("create_task", "recommend_agents", "claim_task", "complete_task", "report_progress"),
    *("publish_plan", "reserve_resources", "release_resources", "resolve_conflict"),
    *("get_project_state", "sync_brief", "list_teams"),
)

GUARDED_COMMANDS = (
    # These change keys, membership, grants or what is shared.
    *("init", "invite", "join", "approve", "leave", "key", "peer add", "backup", "restore"),
    *("allow", "deny", "team share", "team delete"),
    # These lead to every tool, or undo the rules themselves.
    *("call", "mcp", "token", "ui", "uninstall"),
    # An option may come first, and would hide the command from a rule.
    *("--json", "--yes"),
)

SHELL_PATTERNS = tuple(f"*mesh {command}*" for command in GUARDED_COMMANDS)
