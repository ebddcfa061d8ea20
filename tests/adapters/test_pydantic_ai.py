"""The toolset among pydantic-ai's own wrappers and hooks."""

import asyncio

import pydantic_ai
import pytest
from pydantic_ai.capabilities import AbstractCapability

from adapters.frameworks import PydanticAI
from adapters.workshop import Workshop, on_asyncio
from dsh_host import aio
from dsh_host.adapters.pydantic_ai import HostToolset
from support import logged, make_tool


@on_asyncio
async def test_a_slow_hook_lets_no_call_past_a_barrier():
    class Slow(AbstractCapability):
        async def before_tool_execute(self, ctx, *, call, tool_def, args):
            await asyncio.sleep(0.03 if args["id"] in "bc" else 0)
            return args

    shop = Workshop()
    script = PydanticAI([shop.MIXED[1], shop.MIXED[2], shop.MIXED[4]])
    async with aio.open_host(tools=shop.tools, autoload=False) as host:
        toolsets = [HostToolset(host.agent("main"))]
        await pydantic_ai.Agent(script.model, toolsets=toolsets, capabilities=[Slow()]).run("go")
    assert shop.trace == ["+b", "-b", "+c", "-c", "+e", "-e"]


@pytest.mark.parametrize("in_place", [True, False])
@on_asyncio
async def test_a_hooks_change_to_the_arguments_stands(in_place):
    class Capping(AbstractCapability):
        async def before_tool_execute(self, ctx, *, call, tool_def, args):
            changed = args if in_place else dict(args)
            changed["count"] = min(args["count"], 5)
            return changed

    script = PydanticAI([("a", "t", '{"count": 99}')])
    async with aio.open_host(tools=[make_tool()], autoload=False) as host:
        toolsets = [HostToolset(host.agent("main"))]
        await pydantic_ai.Agent(script.model, toolsets=toolsets, capabilities=[Capping()]).run("go")
    assert script.requests[-1].results == [("a", '{"count":5}')]


@on_asyncio
async def test_a_call_that_the_framework_holds_for_approval_runs_only_once_approved():
    shop = Workshop()
    script = PydanticAI([shop.MIXED[1], shop.MIXED[4]])
    async with aio.open_host(tools=shop.tools, autoload=False) as host:
        toolset = HostToolset(host.agent("main")).approval_required(lambda ctx, tool, args: args["id"] == "e")
        outputs = [str, pydantic_ai.DeferredToolRequests]
        agent = pydantic_ai.Agent(script.model, toolsets=[toolset], output_type=outputs)
        paused = await agent.run("go")
        assert shop.trace == ["+b", "-b"]
        answers = pydantic_ai.DeferredToolResults(approvals={"e": True})
        await agent.run(message_history=paused.all_messages(), deferred_tool_results=answers)
    assert shop.trace == ["+b", "-b", "+e", "-e"]
    assert script.requests[-1].results == [("b", "b"), ("e", "e")]


@on_asyncio
async def test_a_prefix_and_the_frameworks_own_tools_work_beside_the_hosts():
    def own() -> str:
        return "mine"

    script = PydanticAI([("a", "own", "{}"), ("b", "host_t", "{}")])
    async with aio.open_host(tools=[make_tool()], autoload=False) as host:
        toolset = HostToolset(host.agent("main")).prefixed("host")
        await pydantic_ai.Agent(script.model, tools=[own], toolsets=[toolset]).run("go")
    assert script.requests[-1].results == [("a", "mine"), ("b", "{}")]


@on_asyncio
async def test_runs_that_share_a_toolset_keep_their_own_tools():
    scripts = {user: PydanticAI([("a", "t", "{}")]) for user in ("admin", "guest")}
    async with aio.open_host(tools=[make_tool()], autoload=False) as host:
        host.tools.register(make_tool("wipe"), when=lambda step: step.model_selection.deps == "admin")
        agent = pydantic_ai.Agent(toolsets=[HostToolset(host.agent("main"))], deps_type=str)
        await asyncio.gather(*(agent.run("go", deps=user, model=scripts[user].model) for user in scripts))
    assert [list(each.tools) for each in scripts["admin"].requests] == [["t", "wipe"]] * 2
    assert [list(each.tools) for each in scripts["guest"].requests] == [["t"]] * 2


@on_asyncio
async def test_the_framework_answers_an_unknown_tool_itself_and_the_other_calls_run():
    script = PydanticAI([("a", "nope", "{}"), ("b", "t", "{}")])
    async with aio.open_host(tools=[make_tool()], autoload=False) as host, host.agent("main") as agent:
        await script.run(agent)
    assert "Unknown tool name" in script.requests[-1].text("a")
    assert [each["name"] for each in logged(agent, "tool/call")] == ["t"]
