"""Time one call and a batch of 100 through `sync` and through each adapter, beside what a user had before.

    python tests/benchmarks/interfaces.py [--group NAME] [--rounds N]

A framework's row is a whole run of its own loop on a scripted model: a reply with the calls, then "done".
The first row of each group is its baseline. Figures are microseconds per call, with CPU over all threads.
"""

import argparse
import asyncio
import json
import logging
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import trio
from anyio.from_thread import start_blocking_portal

import our_routes as ours
from dsh_host import ToolCall, aio, sync
from peers import QUIET_ENV, combine
from routes import Call, Hooks, Host, Peer, Row, Tools
from workloads import measure

WORKLOADS = ("single", "batch100")
KEEP_EVENTS = 2 * ours.SESSION_CALLS
"""The frameworks keep nothing between runs, so the agent's log is bounded."""


type Dispatch = Callable[[Sequence[Call]], Awaitable[list[str]]]
type Build = Callable[[Tools, Any], Dispatch]
"""A framework's loop, with its own tools or else with those of one of our agents."""


def pydantic_ai_run(tools: Tools, hosted: Any) -> Dispatch:
    """Agent.run on a FunctionModel."""
    from pydantic_ai import Agent, ModelResponse, RequestUsage, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    from dsh_host.adapters.pydantic_ai import HostToolset

    replies: list[Any] = []

    async def reply(messages: object, info: object) -> ModelResponse:
        return ModelResponse(replies.pop(0), usage=RequestUsage(input_tokens=1))  # or it estimates usage

    agent = Agent(FunctionModel(reply), tools=list(tools), toolsets=[HostToolset(hosted)] if hosted else [])

    async def dispatch(calls: Sequence[Call]) -> list[str]:
        replies[:] = [ToolCallPart(c.name, c.arguments, c.id) for c in calls], [TextPart("done")]
        results: Any = (await agent.run("go")).all_messages()[-2].parts
        return [part.model_response_str() for part in results]

    return dispatch


def openai_agents_run(tools: Tools, hosted: Any) -> Dispatch:
    """Runner.run on a ScriptedModel."""
    from agents import Agent, RunConfig, Runner, ToolCallOutputItem, function_tool
    from agents.testing import ScriptedModel, assistant_message, function_call

    from dsh_host.adapters.openai_agents import HostAgent

    own: list[Any] = [function_tool(fn) for fn in tools]
    agent = (
        HostAgent[None](name="bench", tools_from=hosted) if hosted else Agent[None](name="bench", tools=own)
    )

    async def dispatch(calls: Sequence[Call]) -> list[str]:
        reply = [function_call(c.name, c.arguments, call_id=c.id) for c in calls]
        config = RunConfig(model=ScriptedModel([reply, [assistant_message("done")]]), tracing_disabled=True)
        items = (await Runner.run(agent, "go", run_config=config)).new_items
        return [str(each.output) for each in items if isinstance(each, ToolCallOutputItem)]

    return dispatch


def langgraph_run(tools: Tools, hosted: Any) -> Dispatch:
    """ainvoke on a graph of a model node and a tool node."""
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessage
    from langchain_core.outputs import ChatGeneration, ChatResult
    from langchain_core.tools import tool
    from langchain_core.utils.function_calling import convert_to_openai_tool
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition

    from dsh_host.adapters.langgraph import HostToolNode

    replies: list[AIMessage] = []

    class Scripted(BaseChatModel):
        _llm_type = "scripted"

        def bind_tools(self, tools: Any, **options: Any) -> Any:  # as the providers' models do it
            return self.bind(tools=[convert_to_openai_tool(each) for each in tools])

        def _generate(self, *args: Any, **options: Any) -> ChatResult:
            return ChatResult(generations=[ChatGeneration(message=replies.pop(0))])

        async def _agenerate(self, *args: Any, **options: Any) -> ChatResult:
            return self._generate()

    own = [tool(fn) for fn in tools]
    node: Any = HostToolNode(hosted) if hosted else ToolNode(own)
    model = node.bind_model(Scripted()) if hosted else Scripted().bind_tools(own)

    async def ask(state: MessagesState) -> Row:
        return {"messages": [await model.ainvoke(state["messages"])]}

    builder = StateGraph(MessagesState).add_node("model", ask).add_node("tools", node)
    builder.add_edge(START, "model").add_edge("tools", "model")
    graph = builder.add_conditional_edges("model", node.condition if hosted else tools_condition).compile()

    async def dispatch(calls: Sequence[Call]) -> list[str]:
        sent = [{"id": c.id, "name": c.name, "args": json.loads(c.arguments)} for c in calls]
        replies[:] = AIMessage("", tool_calls=sent), AIMessage("done")
        state: Any = {"messages": ["go"]}
        return [each.content for each in (await graph.ainvoke(state))["messages"][2:-1]]

    return dispatch


async def unlisted() -> Sequence[object]:
    raise NotImplementedError("these workloads list no tools")


@asynccontextmanager
async def through_sync(loop: str, tools: Tools, hooks: Hooks) -> AsyncIterator[Host]:
    """host.tools.execute from the main thread, which blocks."""
    with sync.open_host(**ours.dsh_options(tools, hooks), config={"loop": loop}) as host:

        async def dispatch(calls: Sequence[Call]) -> list[str]:
            return [each.result.text for each in host.tools.execute([ToolCall(*c) for c in calls]).results]

        yield Host(dispatch, unlisted)


@asynccontextmanager
async def through_anyio(tools: Tools, hooks: Hooks) -> AsyncIterator[Host]:
    """What a user would write without `sync`: the async host behind anyio's BlockingPortal."""
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(ours.dsh_host_asyncio(tools, hooks)) as host,
    ):

        async def dispatch(calls: Sequence[Call]) -> list[str]:
            return portal.call(host.dispatch, calls)

        yield Host(dispatch, unlisted)


@asynccontextmanager
async def own_tools(build: Build, tools: Tools, hooks: Hooks) -> AsyncIterator[Host]:
    yield Host(build(tools, None), unlisted)


@asynccontextmanager
async def aio_tools(build: Build, tools: Tools, hooks: Hooks) -> AsyncIterator[Host]:
    async with aio.open_host(**ours.dsh_options(tools, hooks)) as host:
        yield Host(build([], host.agent("bench", keep_events=KEEP_EVENTS)), unlisted)


@asynccontextmanager
async def sync_tools(build: Build, tools: Tools, hooks: Hooks) -> AsyncIterator[Host]:
    with sync.open_host(**ours.dsh_options(tools, hooks), config={"loop": "asyncio"}) as host:
        yield Host(build([], host.agent("bench", keep_events=KEEP_EVENTS)), unlisted)


route = partial(Peer, distribution="dsh-host", module="dsh_host")


def in_framework(build: Build) -> dict[str, Peer]:
    kinds = {"its own tools": own_tools, "adapter, aio": aio_tools, "adapter, sync": sync_tools}
    return {name: route(partial(kind, build)) for name, kind in kinds.items()}


GROUPS = {
    "sync-trio": {
        "on the loop": route(ours.dsh_host, style="trio"),
        "sync": route(partial(through_sync, "trio"), style="trio"),
    },
    "sync-asyncio": {
        "on the loop": route(ours.dsh_host_asyncio),
        "sync": route(partial(through_sync, "asyncio")),
        "anyio's portal": route(through_anyio),
    },
    "pydantic-ai": in_framework(pydantic_ai_run),
    "openai-agents": in_framework(openai_agents_run),
    "langgraph": in_framework(langgraph_run),
}


def time_cell(peer: Peer, workload: str) -> Row:
    job = partial(measure, peer, workload)
    return {"status": "ok"} | (trio.run(job) if peer.style == "trio" else asyncio.run(job()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--group", action="append", choices=list(GROUPS))
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    os.environ.update(QUIET_ENV)
    logging.disable()

    print(f"{'':39}{'cpu_us':>9}{'wall_us':>9}{'cpu / baseline':>16}")
    for group in args.group or GROUPS:
        for workload in WORKLOADS:
            routes = GROUPS[group]
            rounds = [[time_cell(peer, workload) for peer in routes.values()] for _ in range(args.rounds)]
            rows = [combine(each) for each in zip(*rounds, strict=True)]
            for name, row in zip(routes, rows, strict=True):
                figures = (
                    f"{row['cpu_us']:9.0f}{row['wall_us']:9.0f}{row['cpu_us'] / rows[0]['cpu_us']:16.2f}"
                )
                print(f"{group:15}{workload:10}{name:14}{figures}", flush=True)


if __name__ == "__main__":
    main()
