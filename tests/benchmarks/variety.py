"""The cost of a call with one feature in use: python tests/benchmarks/variety.py [--calls FILE]

CPU µs a call on both loops, beside `mcp` where that can do the same. Each line of FILE is a JSON object
with "tools" (name, description, parameters) and "calls" (name, and arguments as text).
"""

import argparse
import asyncio
import json
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypedDict

import trio

from dsh_host import ToolCall, ToolDefinition, ToolOutput, ToolRunContext, hookimpl, open_host, tool
from peer_routes import mcp_server
from workloads import sample

BUDGET_S = 0.25
TWO_NUMBERS = {"a": 1, "b": 2}


async def add(a: int, b: int) -> int:
    return a + b


def plain_add(a: int, b: int) -> int:
    return a + b


async def fail(a: int, b: int) -> int:
    raise ValueError("no")


async def with_context(a: int, b: int, context: ToolRunContext) -> int:
    return a + b


async def nesting(a: int, b: int, context: ToolRunContext) -> int:
    return (await context.call("add", {"a": a, "b": b})).value


class Level(TypedDict):
    name: str
    inner: Level | None


async def deep(level: Level) -> int:
    return 0


Wide = TypedDict("Wide", {f"field_{n}": (int, str, float, bool)[n % 4] for n in range(200)})


async def wide(record: Wide) -> int:
    return 0


@dataclass
class Item:
    sku: str
    count: int
    unit: Literal["each", "kg"]
    notes: list[str]


async def classes(items: list[Item]) -> list[Item]:
    return items


async def text(body: str) -> str:
    return body


class EveryHook:
    @hookimpl
    async def tools_pre_execute(self, call_next):
        return await call_next()

    @hookimpl
    async def tools_execute(self, call_next):
        return await call_next()

    @hookimpl
    async def tools_post_execute(self, call_next):
        return await call_next()

    @hookimpl
    def tools_result(self):
        pass


def nested(depth):
    return {"name": "level", "inner": nested(depth - 1)} if depth else None


@dataclass
class Case:
    function: Callable[..., Any]
    arguments: object = field(default_factory=lambda: TWO_NUMBERS)
    fails: bool = False
    has_peer: bool = True
    options: dict = field(default_factory=dict)
    listeners: int = 0
    scopes: int = 0
    called: str | None = None


ITEM = {"sku": "A-1", "count": 2, "unit": "kg", "notes": ["fragile", "gift"]}
CASES = {
    "async tool": Case(add),
    "plain def tool": Case(plain_add),
    "body raises": Case(fail, fails=True),
    "invalid arguments": Case(add, {"a": "one", "b": 2}, fails=True),
    "mended arguments": Case(add, {"a": "1", "b": 2}),
    "unknown tool": Case(add, fails=True, called="subtract"),
    "value 30 deep": Case(deep, {"level": nested(30)}),
    "200 fields": Case(wide, {"record": {f"field_{n}": (1, "a", 0.5, True)[n % 4] for n in range(200)}}),
    "100 dataclasses": Case(classes, {"items": [ITEM] * 100}),
    "100 kB of text": Case(text, {"body": "A line of a file, naïve.\n" * 4000}),
    "takes its context": Case(with_context, has_peer=False),
    "makes a nested call": Case(nesting, has_peer=False),
    "timeout_ms": Case(add, has_peer=False, options={"timeout_ms": 5000}),
    "10 listeners on 4 hooks": Case(add, has_peer=False, listeners=10),
    "scopes 10 deep": Case(add, has_peer=False, scopes=10),
}


async def ours(case):
    definition = tool(case.function, name="timed", **case.options)
    calls = [ToolCall("c", case.called or "timed", json.dumps(case.arguments))]
    plugins = [EveryHook() for _ in range(case.listeners)]
    autoload = ["timeout"] if case.options else False
    async with open_host(tools=[definition, tool(add)], plugins=plugins, autoload=autoload) as host:
        agent = None
        for depth in range(case.scopes):
            agent = host.agent(str(depth), parent=agent)
            agent.tools.restrict(deny=["add"])
        run = partial((agent or host).tools.execute, calls)
        result = (await run()).results[0].result
        assert result.is_error is case.fails, result.text
        return (await sample(run, budget_s=BUDGET_S))["cpu_us"]


async def theirs(case):
    server, sent = mcp_server([case.function], []), json.dumps(case.arguments)

    async def succeeds():
        try:
            await server.call_tool(case.called or case.function.__name__, json.loads(sent))
        except Exception as error:
            return not str(error)
        return True

    assert await succeeds() is not case.fails
    return (await sample(succeeds, budget_s=BUDGET_S))["cpu_us"]


async def recorded_calls(path):
    """The first run of a tool compiles its validators."""

    async def answer(arguments, context):
        return "done"

    spent, count = [0.0, 0.0], 0
    for line in map(json.loads, path.read_text().splitlines()):
        output = ToolOutput({"type": "string"})
        tools = [ToolDefinition(**each, output=output, execute=answer) for each in line["tools"]]
        calls = [ToolCall("c", each["name"], each["arguments"]) for each in line["calls"]]
        async with open_host(tools=tools, autoload=False) as host:
            for run in range(2):
                start = time.process_time()
                for call in calls:
                    await host.tools.execute([call])
                spent[run] += time.process_time() - start
        count += len(calls)
    first, later = (each * 1e6 / count for each in spent)
    print(f"{count} recorded calls: {first:.0f} µs each on the first run, {later:.0f} µs on the second")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--calls", type=Path)
    parser.add_argument("--case", action="append", choices=CASES)
    args = parser.parse_args()
    logging.disable()
    print(f"{'':26}{'trio':>9}{'asyncio':>9}{'mcp':>9}")
    for name in args.case or CASES:
        case = CASES[name]
        peer = f"{asyncio.run(theirs(case)):9.0f}" if case.has_peer else ""
        print(f"{name:26}{trio.run(ours, case):9.0f}{asyncio.run(ours(case)):9.0f}{peer}", flush=True)
    if args.calls:
        trio.run(recorded_calls, args.calls)


if __name__ == "__main__":
    main()
