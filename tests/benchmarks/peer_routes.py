"""The peers' routes, and the floor. Each docstring names the entry point."""

import json
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from routes import Call, Hooks, Host, Row, Tools, gathered
from sample_tools import Page


@asynccontextmanager
async def floor(tools: Tools, hooks: Hooks) -> AsyncIterator[Host]:
    """No framework, no validation: json.loads, dict lookup, await, json.dumps."""
    by_name = {fn.__name__: fn for fn in tools}

    async def one(call: Call) -> str:
        return json.dumps(await by_name[call.name](**json.loads(call.arguments)))

    async def schemas() -> Sequence[object]:
        return list(by_name)

    yield Host(gathered(one), schemas)


@asynccontextmanager
async def floor_trio(tools: Tools, hooks: Hooks) -> AsyncIterator[Host]:
    """The floor on trio: one nursery task per call of a batch."""
    import trio

    async with floor(tools, hooks) as inner:

        async def dispatch(calls: Sequence[Call]) -> list[str]:
            if len(calls) == 1:
                return await inner.dispatch(calls)
            texts = [""] * len(calls)

            async def run(index: int) -> None:
                (texts[index],) = await inner.dispatch((calls[index],))

            async with trio.open_nursery() as nursery:
                for index in range(len(calls)):
                    nursery.start_soon(run, index)
            return texts

        yield Host(dispatch, inner.schemas)


def pydantic_ai_capabilities(hooks: Hooks) -> list[Any]:
    from pydantic_ai.capabilities import AbstractCapability

    @dataclass
    class Pass(AbstractCapability[Any]):
        hit: Callable[[], object]

        async def wrap_tool_execute(self, ctx: Any, *, args: Any, handler: Any, **_: Any) -> Any:
            self.hit()
            return await handler(args)

    return [Pass(hit) for hit in hooks]


@asynccontextmanager
async def pydantic_ai(tools: Tools, hooks: Hooks) -> AsyncIterator[Host]:
    """ToolManager.handle_call + ToolReturnPart.model_response_str; wrap_tool_execute."""
    from pydantic_ai import FunctionToolset, RunContext, RunUsage, ToolCallPart, ToolReturnPart
    from pydantic_ai.capabilities import CombinedCapability
    from pydantic_ai.models.test import TestModel
    from pydantic_ai.tool_manager import ToolManager

    root = CombinedCapability(pydantic_ai_capabilities(hooks)) if hooks else None
    unprepared = ToolManager[Any](FunctionToolset(list(tools)), root_capability=root)
    context = partial(RunContext[Any], deps=None, model=TestModel(), usage=RunUsage())
    manager = await unprepared.for_run_step(context())

    async def one(call: Call) -> str:
        value = await manager.handle_call(ToolCallPart(call.name, call.arguments, call.id))
        return ToolReturnPart(call.name, value, call.id).model_response_str()

    async def schemas() -> Sequence[object]:
        return (await unprepared.for_run_step(context())).tool_defs

    yield Host(gathered(one), schemas)


@asynccontextmanager
async def pydantic_ai_loop(tools: Tools, hooks: Hooks) -> AsyncIterator[Host]:
    """Private _tool_execution.process_tool_calls inside Agent.iter; wrap_tool_execute."""
    from pydantic_ai import Agent, ToolCallPart, UsageLimits
    from pydantic_ai._tool_execution import process_tool_calls
    from pydantic_ai.models.test import TestModel

    agent = Agent(TestModel(call_tools=[]), tools=list(tools), capabilities=pydantic_ai_capabilities(hooks))
    async with agent.iter("go", usage_limits=UsageLimits(request_limit=None)) as run:
        node: Any = run.next_node
        while not Agent.is_call_tools_node(node):
            node = await run.next(node)
        ctx = run.ctx

        async def dispatch(calls: Sequence[Call]) -> list[str]:
            parts: list[Any] = []
            async for _ in process_tool_calls(
                ctx.deps.tool_manager,
                tool_calls=[ToolCallPart(c.name, c.arguments, c.id) for c in calls],
                tool_call_results=None,
                tool_call_metadata=None,
                tool_call_answered_by=None,
                final_result=None,
                ctx=ctx,
                output_parts=parts,
            ):
                pass
            return [part.model_response_str() for part in parts]

        async def schemas() -> Sequence[object]:
            manager = ctx.deps.tool_manager
            assert manager.ctx is not None
            return list((await manager.toolset.get_tools(manager.ctx)).values())

        yield Host(dispatch, schemas)


def openai_agent(tools: Tools, hooks: Hooks) -> tuple[Any, Callable[[], Awaitable[Any]]]:
    from agents import Agent, RunContextWrapper, ToolGuardrailFunctionOutput, function_tool
    from agents.models.openai_responses import Converter
    from agents.tool_guardrails import ToolInputGuardrail

    async def allow(hit: Callable[[], object], data: object) -> ToolGuardrailFunctionOutput:
        hit()
        return ToolGuardrailFunctionOutput.allow()

    guards = [ToolInputGuardrail[Any](partial(allow, hit), name="pass") for hit in hooks]

    def wrap(fn: Callable[..., Any]) -> Any:
        output = Page if fn.__annotations__["return"] is Page else None  # objects only
        return function_tool(fn, tool_input_guardrails=guards or None, output_type=output)

    agent = Agent[None](name="bench", tools=[wrap(fn) for fn in tools])

    async def schemas() -> Sequence[object]:
        return Converter.convert_tools(await agent.get_all_tools(RunContextWrapper(None)), []).tools

    return agent, schemas


@asynccontextmanager
async def openai_agents(tools: Tools, hooks: Hooks) -> AsyncIterator[Host]:
    """FunctionTool.on_invoke_tool + str, with our dict lookup; this route has no hooks."""
    from agents.tool_context import ToolContext

    agent, schemas = openai_agent(tools, hooks)
    by_name = {tool.name: tool for tool in agent.tools}

    async def one(call: Call) -> str:
        ctx = ToolContext(None, tool_name=call.name, tool_call_id=call.id, tool_arguments=call.arguments)
        return str(await by_name[call.name].on_invoke_tool(ctx, call.arguments))

    yield Host(gathered(one), schemas)


@asynccontextmanager
async def openai_agents_loop(tools: Tools, hooks: Hooks) -> AsyncIterator[Host]:
    """Internal run_internal.execute_function_tool_calls; tool input guardrails."""
    from agents import RunConfig, RunContextWrapper, RunHooks
    from agents.run_internal.agent_bindings import bind_public_agent
    from agents.run_internal.run_steps import ToolRunFunction
    from agents.run_internal.tool_execution import execute_function_tool_calls
    from openai.types.responses import ResponseFunctionToolCall

    agent, schemas = openai_agent(tools, hooks)
    by_name = {tool.name: tool for tool in agent.tools}
    execute = partial(
        execute_function_tool_calls,
        bindings=bind_public_agent(agent),
        hooks=RunHooks[None](),
        config=RunConfig(tracing_disabled=True),
    )

    async def dispatch(calls: Sequence[Call]) -> list[str]:
        runs = [
            ToolRunFunction(
                ResponseFunctionToolCall(
                    type="function_call", call_id=c.id, name=c.name, arguments=c.arguments
                ),
                by_name[c.name],
            )
            for c in calls
        ]
        outcome: Any = await execute(tool_runs=runs, context_wrapper=RunContextWrapper(None))
        return [result.run_item.raw_item["output"] for result in outcome[0]]

    yield Host(dispatch, schemas)


@asynccontextmanager
async def langgraph(tools: Tools, hooks: Hooks) -> AsyncIterator[Host]:
    """ToolNode.ainvoke on a tool-call list, no graph; chained awrap_tool_call."""
    from langchain_core.tools import tool
    from langchain_core.utils.function_calling import convert_to_openai_tool
    from langgraph.prebuilt import ToolNode
    from langgraph.runtime import Runtime

    async def passthrough(hit: Callable[[], object], request: Any, handler: Any) -> Any:
        hit()
        return await handler(request)

    chain = None
    if hooks:  # composed exactly as create_agent composes AgentMiddleware
        from langchain.agents.factory import _chain_async_tool_call_wrappers

        chain = _chain_async_tool_call_wrappers([partial(passthrough, hit) for hit in hooks])
    wrapped = [tool(fn) for fn in tools]
    node = ToolNode(wrapped, awrap_tool_call=chain)
    runtime: Runtime[None] = Runtime()

    async def dispatch(calls: Sequence[Call]) -> list[str]:
        batch = [
            {"type": "tool_call", "id": c.id, "name": c.name, "args": json.loads(c.arguments)} for c in calls
        ]
        update = await node.ainvoke(batch, runtime=runtime)
        return [message.content for message in update["messages"]]

    async def schemas() -> Sequence[object]:
        return [convert_to_openai_tool(each) for each in wrapped]

    yield Host(dispatch, schemas)


@asynccontextmanager
async def fastmcp(tools: Tools, hooks: Hooks) -> AsyncIterator[Host]:
    """FastMCP.call_tool, no transport, run_middleware only with hooks; on_call_tool."""
    from fastmcp import FastMCP
    from fastmcp.server.middleware import Middleware

    @dataclass
    class Pass(Middleware):
        hit: Callable[[], object]

        async def on_call_tool(self, context: Any, call_next: Any) -> Any:
            self.hit()
            return await call_next(context)

    server = FastMCP("bench", tools=list(tools), middleware=[Pass(hit) for hit in hooks])

    async def one(call: Call) -> str:
        arguments = json.loads(call.arguments)
        result: Any = await server.call_tool(call.name, arguments, run_middleware=bool(hooks))
        return str(result.content[0].text)

    async def schemas() -> Sequence[object]:
        return [tool.to_mcp_tool() for tool in await server.list_tools()]

    yield Host(gathered(one), schemas)


def mcp_server(tools: Tools, hooks: Hooks) -> Any:
    from mcp.server.mcpserver import MCPServer

    async def passthrough(hit: Callable[[], object], ctx: Any, call_next: Any) -> Any:
        if ctx.method == "tools/call":
            hit()
        return await call_next(ctx)

    server = MCPServer[None]("bench", middleware=[partial(passthrough, hit) for hit in hooks])
    for fn in tools:
        server.add_tool(fn)
    return server


@asynccontextmanager
async def mcp(tools: Tools, hooks: Hooks) -> AsyncIterator[Host]:
    """MCPServer.call_tool, no transport; this route has no hooks."""
    server = mcp_server(tools, hooks)

    async def one(call: Call) -> str:
        result = await server.call_tool(call.name, json.loads(call.arguments))
        return str(result.content[0].text)

    yield Host(gathered(one), server.list_tools)


@asynccontextmanager
async def mcp_client(tools: Tools, hooks: Hooks) -> AsyncIterator[Host]:
    """Client(server).call_tool over the in-process dispatcher; ServerMiddleware."""
    from mcp import Client

    async with Client(mcp_server(tools, hooks)) as client:

        async def one(call: Call) -> str:
            result: Any = await client.call_tool(call.name, json.loads(call.arguments))
            return str(result.content[0].text)

        async def schemas() -> Sequence[object]:
            return (await client.list_tools()).tools

        yield Host(gathered(one), schemas)


@asynccontextmanager
async def strands(tools: Tools, hooks: Hooks) -> AsyncIterator[Host]:
    """Private agent.tool_executor._execute (the loop's route); ExecuteToolStage middleware."""
    from strands import Agent, tool
    from strands.middleware import ExecuteToolStage
    from strands.models import Model
    from strands.telemetry.metrics import Trace

    # The default model would build an AWS client, so give it an inert one.
    inert: Row = dict.fromkeys(Model.__abstractmethods__, lambda *_, **__: {})
    model = type("NoModel", (Model,), inert)()
    agent = Agent(model=model, tools=[tool(fn) for fn in tools], callback_handler=None)

    async def passthrough(hit: Callable[[], object], ctx: Any, inner: Any) -> Any:
        hit()
        async for event in inner(ctx):
            yield event

    for hit in hooks:
        agent.add_middleware(ExecuteToolStage, partial(passthrough, hit))

    async def dispatch(calls: Sequence[Call]) -> list[str]:
        uses: list[Any] = [
            {"toolUseId": c.id, "name": c.name, "input": json.loads(c.arguments)} for c in calls
        ]
        results: list[Any] = []
        async for _ in agent.tool_executor._execute(agent, uses, results, Trace("c"), None, {}):
            pass
        return [result["content"][0]["text"] for result in results]

    async def schemas() -> Sequence[object]:
        return agent.tool_registry.get_all_tool_specs()

    yield Host(dispatch, schemas)


@asynccontextmanager
async def smolagents(tools: Tools, hooks: Hooks) -> AsyncIterator[Host]:
    """Sync ToolCallingAgent.execute_tool_call + str; process_tool_calls (threads) for a batch."""
    import smolagents as smol  # type: ignore[import-untyped]

    wrapped = [smol.tool(fn) for fn in tools]
    agent = smol.ToolCallingAgent(wrapped, smol.Model(), verbosity_level=smol.LogLevel.OFF)

    async def dispatch(calls: Sequence[Call]) -> list[str]:
        if len(calls) == 1:
            return [str(agent.execute_tool_call(calls[0].name, json.loads(calls[0].arguments)))]
        batch = [
            smol.ChatMessageToolCall(
                smol.models.ChatMessageToolCallFunction(json.loads(c.arguments), c.name), c.id, "f"
            )
            for c in calls
        ]
        events = agent.process_tool_calls(
            smol.ChatMessage("assistant", tool_calls=batch), smol.ActionStep(1, smol.Timing(0))
        )
        texts = {e.id: e.observation for e in events if hasattr(e, "observation")}
        return [texts[c.id] for c in calls]

    async def schemas() -> Sequence[object]:
        return [smol.models.get_tool_json_schema(each) for each in wrapped]

    yield Host(dispatch, schemas)


@asynccontextmanager
async def llm(tools: Tools, hooks: Hooks) -> AsyncIterator[Host]:
    """AsyncResponse.execute_tool_calls; its single before_call slot runs all the hooks."""
    from llm import AsyncModel, AsyncResponse, Prompt, Tool, ToolCall

    inert = {"model_id": "none", "supports_tools": True, "execute": None}
    model = type("NoModel", (AsyncModel,), inert)()
    wrapped = [Tool.function(fn) for fn in tools]  # type: ignore[no-untyped-call]
    prompt = Prompt("go", model, tools=wrapped)  # type: ignore[no-untyped-call]
    response = AsyncResponse(prompt, model, stream=False)

    async def before_call(tool: object, call: object) -> None:
        for hit in hooks:
            hit()

    async def dispatch(calls: Sequence[Call]) -> list[str]:
        results = await response.execute_tool_calls(
            tool_calls_list=[ToolCall(c.name, json.loads(c.arguments), c.id) for c in calls],
            before_call=before_call if hooks else None,
        )
        return [result.output for result in results]

    async def schemas() -> Sequence[object]:
        return [{"name": t.name, "description": t.description, "parameters": t.input_schema} for t in wrapped]

    yield Host(dispatch, schemas)
