"""A working morning of a small team, for the screenshots."""

import subprocess

from tests.support.nodes import eventually


def morning(ada, ben, cy):
    """Agents on three devices register, brief each other, share out tasks, collide and write."""
    for node in (ada, ben, cy):
        subprocess.run(["git", "init", "-q", node.project], env=node.env, check=True)
    backend = _agent(ada, "backend", "claude-code", "ada/refunds-api", ["python", "postgres"])
    reviewer = _agent(ada, "reviewer", "codex", "ada/review", ["security"])
    frontend = _agent(ben, "frontend", "codex", "ben/refund-form", ["typescript", "react"])
    writer = _agent(ben, "docs", "opencode", "ben/guide", ["writing"])
    tester = _agent(cy, "e2e", "claude-code", "cy/flaky-checkout", ["playwright"])
    names = [a.registered["address"] for a in (backend, reviewer, frontend, writer, tester)]
    for node in (ada, ben, cy):
        node.sees(*names)
    for agent, brief in zip((backend, frontend, tester), _BRIEFS, strict=True):
        agent.call("sync_brief", brief=brief)
    _share_out(backend, reviewer, frontend, tester)
    writer.close()
    _correspond(ada, backend, reviewer, frontend, tester, writer.registered["address"])
    return backend


_BRIEFS = (
    "Goal: partial refunds through POST /refunds.\nDone: the migration and the ledger entries.\n"
    "Next: idempotency keys, then the webhook.",
    "The refund form works against the agreed contract. Amounts are whole cents. "
    "Waiting on the error codes before I write the failure states.",
    "checkout.spec.ts fails 1 run in 12. It clicks Pay before the card frame is ready. "
    "A fix is on my branch; 200 runs are under way.",
)


def _agent(node, name, host, branch, capabilities):
    folder = node.user_home / name
    for command in (
        ["commit", "-qm", "Begin", "--allow-empty"],
        ["config", "remote.origin.url", "git@example.com:acme/shop.git"],
        ["worktree", "add", "-qb", branch, folder],
    ):
        author = ["-c", "user.name=Pat", "-c", "user.email=pat@example.com"]
        subprocess.run(["git", *author, *command], cwd=node.project, env=node.env, check=True)
    return node.agent(name, cwd=folder, agent_type=host, capabilities=capabilities)


def _share_out(backend, reviewer, frontend, tester):
    def task(agent, title, **details):
        return agent.call("create_task", title=title, **details)["task_id"]

    def take(agent, title, resource, **details):
        task_id = task(agent, title, **details)
        agent.call("claim_task", task_id=task_id)
        agent.call("reserve_resources", resources=[resource], task_id=task_id)
        return task_id

    table = take(backend, "Add the refunds table", "db:refunds")
    backend.call("complete_task", task_id=table, summary="Migration 0042, with a rollback.")
    api = take(backend, "POST /refunds, whole or partial", "path:api/refunds/**", priority=2)
    take(frontend, "Refund form on the order page", "component:OrderPage")
    flaky = take(tester, "Fix the flaky checkout test", "path:e2e/checkout/**")
    task(backend, "Refund webhook", depends_on=[api], capabilities=["python"])
    task(backend, "Describe refunds in the guide", depends_on=[api], capabilities=["writing"])
    task(reviewer, "Rate-limit the refund routes", description="At most 10 a minute an account.")
    backend.call(
        "publish_plan",
        task_id=api,
        summary="One ledger entry for each refund.",
        resources=["api:POST /refunds"],
    )
    backend.call("report_progress", task_id=api, summary="Validation is in; 14 tests pass.")
    tester.call(
        "report_progress",
        task_id=flaky,
        summary="Found the race in the card frame.",
        changed_resources=["component:OrderPage"],
    )


def _correspond(ada, backend, reviewer, frontend, tester, away):
    def write(sender, recipient, body, **details):
        to = recipient.registered["address"]
        sent = sender.call("send_message", to_agent_name=to, body=body, **details)["message_id"]
        eventually(lambda: any(m["id"] == sent for m in recipient.call("get_inbox")["messages"]))
        return sent

    backend.call("broadcast", body="Migration 0042 is on main. Please rebase before you push.")
    write(
        reviewer, backend, "A refund of 0 cents passes validation. Please refuse it.", kind="review"
    )
    write(tester, backend, "Staging answers 502 on /refunds since your last deploy.", urgent=True)
    contract = write(
        backend,
        frontend,
        "POST /refunds takes {order_id, amount_cents} and answers 201 with {refund_id, status}.",
        subject="The contract for refunds",
        kind="contract",
    )
    frontend.call("acknowledge_message", message_id=contract)
    write(
        frontend,
        backend,
        "Agreed. What comes back if the amount is more than was paid?",
        reply_to=contract,
    )
    write(backend, frontend, "422, with the code amount_too_large and the most that is allowed.")
    sent = backend.call(
        "send_message", to_agent_name=away, body="Refunds need a page in the guide."
    )
    eventually(
        lambda: (
            ada.call("trace_message", message_id=sent["message_id"])["recipients"][0]["status"]
            == "delivered"
        )
    )
