"""dsh-host's routes."""

import itertools
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from routes import Call, Hooks, Host, Row, Tools

SESSION_CALLS = 200


def dsh_options(tools: Tools, hooks: Hooks) -> Row:
    from dsh_host import hookimpl, tool

    @dataclass(eq=False)
    class Pass:
        hit: Callable[[], object]

        @hookimpl
        async def tools_execute(self, call_next: Any) -> Any:
            self.hit()
            return await call_next()

    return {
        "tools": [tool(concurrency_safe=True)(fn) for fn in tools],
        "plugins": [Pass(hit) for hit in hooks],
        "autoload": False,
    }


def dsh_batches(host: Any) -> Host:
    from dsh_host import ToolCall

    async def dispatch(calls: Sequence[Call]) -> list[str]:
        batch = await host.tools.execute([ToolCall(c.id, c.name, c.arguments) for c in calls])
        return [each.result.text for each in batch.results]

    async def schemas() -> Sequence[object]:
        return list(host.tools.schemas())

    return Host(dispatch, schemas)


@asynccontextmanager
async def dsh_host(tools: Tools, hooks: Hooks) -> AsyncIterator[Host]:
    """host.tools.execute on trio, at the default pool limit; tools_execute wrappers."""
    from dsh_host import open_host

    async with open_host(**dsh_options(tools, hooks)) as host:
        yield dsh_batches(host)


@asynccontextmanager
async def dsh_host_plugins(tools: Tools, hooks: Hooks) -> AsyncIterator[Host]:
    """agent.tools.execute on trio, with every installed plugin loaded at its defaults."""
    from dsh_host import open_host

    async with open_host(**dsh_options(tools, hooks) | {"autoload": True}) as host:
        yield dsh_batches(host.agent("bench"))


@asynccontextmanager
async def dsh_host_asyncio(tools: Tools, hooks: Hooks) -> AsyncIterator[Host]:
    """The same through dsh_host.aio, with an asyncio caller, bodies and wrappers."""
    from dsh_host.aio import open_host

    async with open_host(**dsh_options(tools, hooks)) as host:
        yield dsh_batches(host)


@asynccontextmanager
async def dsh_host_agent(tools: Tools, hooks: Hooks) -> AsyncIterator[Host]:
    """One agent.step("openai-chat") per dispatch on trio, logged to the in-memory session.

    The peers' loop routes keep no history, and an endless session would charge a faster
    host for a bigger heap. So a new agent takes over every SESSION_CALLS calls, inside
    the timed span: writing the log, freeing it and opening the agent are all paid for.
    """
    from dsh_host import open_host

    async with open_host(**dsh_options(tools, hooks)) as host:
        ids = (f"bench-{n}" for n in itertools.count())
        agent, logged = host.agent(next(ids)), 0

        async def dispatch(calls: Sequence[Call]) -> list[str]:
            nonlocal agent, logged
            if logged >= SESSION_CALLS:
                assert len(agent.session.events) >= 2 * logged, "calls and results must be logged"
                await agent.aclose()
                agent, logged = host.agent(next(ids)), 0
            logged += len(calls)
            tool_calls = [
                {
                    "id": c.id,
                    "type": "function",
                    "function": {"name": c.name, "arguments": c.arguments},
                }
                for c in calls
            ]
            reply = {"role": "assistant", "content": None, "tool_calls": tool_calls}
            async with agent.step("openai-chat") as step:
                messages = await step.run(reply)
            return [message["content"] for message in messages[1:]]

        async def schemas() -> Sequence[object]:
            async with agent.step("openai-chat") as step:
                return list(step.tools)

        yield Host(dispatch, schemas)
