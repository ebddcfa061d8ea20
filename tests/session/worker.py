"""A process that the tests steer through its standard streams.

python worker.py PLACE EFFECTS defer|approve|hold
"""

import sys

import trio

from dsh_host import ApprovalPending, JsonlStore, SessionConflict, hookimpl, open_host, tool
from dsh_host.session.sql import SqlStore

place, effects, job = sys.argv[1:]
REPLY = {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "deploy", "input": {}}]}


def wait_for_the_test(state):
    print(state, flush=True)
    return sys.stdin.readline().strip()


@tool(needs_approval=job != "hold")
def deploy() -> str:
    """Have an effect."""
    with open(effects, "a") as file:
        print(id, file=file)
    if job == "hold":
        wait_for_the_test("running")
    return "deployed"


class Deferrer:
    @hookimpl
    async def approval_request(self):
        return "deferred"


async def work(agent):
    if job == "approve":
        wait_for_the_test("loaded")
        return await agent.resume({"c": "allowed-once"})
    async with agent.step("anthropic") as step:
        return await step.run(REPLY)


async def main():
    global id
    store = SqlStore(place) if "://" in place else JsonlStore(place)
    async with open_host(tools=[deploy], plugins=[Deferrer()], autoload=False) as host:
        while id := wait_for_the_test("ready"):
            try:
                async with host.agent(id, session=store) as agent:
                    outcome = (await work(agent))[-1]["content"][0]["content"]
            except (ApprovalPending, SessionConflict) as error:
                outcome = type(error).__name__
            print(outcome, flush=True)


trio.run(main)
