"""Ask every agent of a team that is online a question, and print the answers as they come.

    python examples/standup.py shop "What are you working on?"

It needs the `mcp` package, and `mesh` on the PATH. It exits with 1 if somebody did not answer.
"""

import argparse
import asyncio
import os
import sys
import time

from mcp import Client, StdioServerParameters


async def standup(team, question, patience_s):
    server = StdioServerParameters(
        command="mesh", args=["mcp", "--name", "standup", "--team", team], env=dict(os.environ)
    )
    async with Client(server) as mesh:

        async def call(tool, **arguments):
            result = await mesh.call_tool(tool, arguments)
            if result.is_error:
                raise RuntimeError(result.structured_content["message"])
            return result.structured_content

        listed = await call("list_agents")
        waiting_for = {}
        for agent in listed["agents"]:
            if agent["online"] and agent["address"] != listed["you"]:
                sent = await call(
                    "send_message_by_id",
                    to_agent_id=agent["agent_id"],
                    body=question,
                    expires_in_s=patience_s,
                )
                waiting_for[sent["message_id"]] = agent["address"]
        print(f"Asked {len(waiting_for)} of the agents in {team}.", flush=True)

        deadline = time.monotonic() + patience_s
        while waiting_for and (left_s := deadline - time.monotonic()) > 0:
            for message in (await call("get_inbox", wait_s=left_s))["messages"]:
                if message["kind"] != "notice" and waiting_for.pop(message["reply_to"], None):
                    # Quoted, so that an answer cannot send control codes to the terminal.
                    print(f"{message['from_address']}: {message['body']!r}", flush=True)

    for address in waiting_for.values():
        print(f"{address} did not answer.")
    return 1 if waiting_for else 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("team")
    parser.add_argument("question")
    parser.add_argument("--wait", type=float, default=300, metavar="SECONDS")
    args = parser.parse_args()
    sys.exit(asyncio.run(standup(args.team, args.question, args.wait)))
