"""A backend and a frontend agent build one feature through a contract.

Run each half in its own clone and branch of one repository, on two devices of a mesh or on one:

    python examples/contract.py backend
    python examples/contract.py frontend

Each makes the calls that a model would, and writes its half: api/orders.py or web/orders.js.
It needs the `mcp` package, and `mesh` on the PATH.
"""

import argparse
import asyncio
import json
import os
from pathlib import Path

from mcp import Client, StdioServerParameters

ENDPOINT = "GET /orders"
ORDER = {"id": 1, "total_cents": 1250}


class Refused(Exception):
    pass


class Agent:
    def __init__(self, client):
        self._client = client

    async def call(self, tool, **arguments):
        result = await self._client.call_tool(tool, arguments)
        if result.is_error:
            raise Refused(result.structured_content["message"])
        return result.structured_content

    async def next_message(self, kind):
        while True:
            for message in (await self.call("get_inbox", wait_s=30, limit=1))["messages"]:
                if message["kind"] == kind:
                    return message

    async def teammate(self, role):
        while True:
            for agent in (await self.call("list_agents"))["agents"]:
                if agent["role"] == role:
                    return agent["address"]
            await asyncio.sleep(0.5)


def write(path, text):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(text)


async def backend(me):
    frontend = await me.teammate("frontend")
    await me.call("create_task", title="Orders API", capabilities=["backend"])
    await me.call("create_task", title="Orders page", capabilities=["frontend"])
    task_id = (await me.call("claim_task"))["task_id"]
    await me.call("reserve_resources", resources=["path:api/", f"api:{ENDPOINT}"], task_id=task_id)

    # The contract comes first, so that both halves can be built at once.
    contract = {"name": ENDPOINT, "definition": json.dumps([ORDER])}
    await me.call("publish_plan", summary="Serve orders", resources="path:api/", contracts=contract)
    await me.call("send_message", to_agent_name=frontend, kind="contract", body=ENDPOINT)
    write("api/orders.py", f"def list_orders():\n    return [{ORDER!r}]\n")
    await me.call("report_progress", summary="Written", changed_resources=["path:api/orders.py"])

    review = await me.next_message("review")
    print(f"{review['from_address']} says: {review['body']!r}")
    await me.call("acknowledge_message", message_id=review["id"])
    await me.call("complete_task", task_id=task_id, summary=f"{ENDPOINT} is served")


async def frontend(me):
    offer = await me.next_message("contract")
    task_id = (await me.call("claim_task"))["task_id"]
    await me.call("reserve_resources", resources=["path:web/"], task_id=task_id)
    try:
        await me.call("reserve_resources", resources=["path:api/orders.py"])
    except Refused as refusal:
        print(f"The API is not mine to change: {refusal}")

    # A plan that names a contract gets back the other plans that name it, with their definitions.
    plan = await me.call("publish_plan", summary="List orders", contracts=[offer["body"]])
    [order] = json.loads(plan["overlaps"][0]["contracts"][0]["definition"])
    await me.call("acknowledge_message", message_id=offer["id"])
    write("web/orders.js", f"export const columns = {json.dumps(list(order))};\n")

    await me.call("send_message", reply_to=offer["id"], kind="review", body="The page fits it.")
    await me.call("complete_task", task_id=task_id, summary="The page lists orders")


async def main(role):
    server = StdioServerParameters(command="mesh", args=["mcp"], env=dict(os.environ))
    async with Client(server) as client:
        me = Agent(client)
        registered = await me.call("register_agent", name=role, role=role)
        print(f"I am {registered['address']}, on the branch {registered['branch']}.", flush=True)
        await {"backend": backend, "frontend": frontend}[role](me)
    print("Done.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("role", choices=["backend", "frontend"])
    asyncio.run(main(parser.parse_args().role))
