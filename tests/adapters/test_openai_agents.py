"""The agent among the SDK's own hooks, limits and tools."""

import asyncio

import agents
import pytest

from adapters.frameworks import OpenAIAgents
from adapters.workshop import Workshop, on_asyncio
from dsh_host import aio
from support import logged, make_tool


@on_asyncio
async def test_hooks_that_reverse_the_calls_arrival_change_nothing():
    class Reversing(agents.RunHooks):
        async def on_tool_start(self, context, agent, tool):
            await asyncio.sleep(0.005 * "edcba".index(context.tool_call_id))

    shop = Workshop()
    async with aio.open_host(tools=shop.tools, autoload=False) as host:
        await agents.Runner.run(OpenAIAgents(shop.MIXED).agent(host.agent("main")), "go", hooks=Reversing())
    shop.assert_kept_barriers()


@on_asyncio
async def test_a_hook_that_fails_leaves_no_call_running_or_waiting():
    class Failing(agents.RunHooks):
        async def on_tool_start(self, context, agent, tool):
            if tool.name == "write":
                await asyncio.sleep(0.01)
                raise OSError("no")

    shop = Workshop()
    async with aio.open_host(tools=shop.tools, autoload=False) as host:
        with pytest.raises(agents.UserError, match="no"):
            await agents.Runner.run(OpenAIAgents(shop.MIXED).agent(host.agent("main")), "go", hooks=Failing())
    if others := asyncio.all_tasks() - {asyncio.current_task()}:
        await asyncio.wait(others)
    assert shop.trace == []


@pytest.mark.parametrize("limit", [1, 2])
@on_asyncio
async def test_the_sdks_own_limit_keeps_the_order(limit):
    shop = Workshop()
    script = OpenAIAgents([shop.MIXED[1], shop.MIXED[2], shop.MIXED[4]])
    config = agents.RunConfig(tool_execution=agents.ToolExecutionConfig(max_function_tool_concurrency=limit))
    async with aio.open_host(tools=shop.tools, autoload=False) as host:
        await agents.Runner.run(script.agent(host.agent("main")), "go", run_config=config)
    assert shop.trace == ["+b", "-b", "+c", "-c", "+e", "-e"]


@on_asyncio
async def test_a_streamed_run_of_a_clone_has_its_own_tools_and_the_hosts():
    @agents.function_tool
    def own() -> str:
        return "mine"

    script = OpenAIAgents([("a", "own", "{}"), ("b", "t", "{}")])
    async with aio.open_host(tools=[make_tool()], autoload=False) as host:
        host.tools.register(make_tool("wipe"), when=lambda step: step.model_selection.context == "admin")
        run = agents.Runner.run_streamed(script.agent(host.agent("main")).clone(tools=[own]), "go", "guest")
        async for _ in run.stream_events():
            pass
    assert list(script.requests[0].tools) == ["own", "t"]
    assert script.requests[-1].results == [("a", "mine"), ("b", "{}")]


@on_asyncio
async def test_a_tool_that_was_not_shown_does_not_run():
    shop = Workshop()
    script = OpenAIAgents([shop.MIXED[2]])
    config = agents.RunConfig(tool_not_found_behavior="return_error_to_model")
    async with aio.open_host(autoload=False) as host:
        host.tools.register(shop.tools[1], when=lambda step: False)
        await agents.Runner.run(script.agent(host.agent("main")), "go", run_config=config)
    assert shop.trace == []
    assert "write" in script.requests[-1].text("c")


@pytest.mark.parametrize("second", [("b", "nope", "{}"), ("a", "t", '{"x": 1}')], ids=["unknown", "same id"])
@on_asyncio
async def test_a_reply_that_the_sdk_refuses_ends_the_run_before_any_call(second):
    async with aio.open_host(tools=[make_tool()], autoload=False) as host, host.agent("main") as agent:
        with pytest.raises(agents.ModelBehaviorError):
            await OpenAIAgents([("a", "t", "{}"), second]).run(agent)
    assert logged(agent, "tool/call") == []
