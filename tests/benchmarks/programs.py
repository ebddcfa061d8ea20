"""Time `run_code` beside bare AsyncMonty, and count the bytes that a model reads with and without it.

python tests/benchmarks/programs.py [--rounds N]
"""

import argparse
import json
import statistics
import time
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager
from itertools import count
from pathlib import Path

import trio
from anyio.from_thread import start_blocking_portal
from pydantic_monty import AsyncMonty

from dsh_host import ToolCall, open_host, tool

SAMPLE = Path(__file__).parents[2] / "docs/examples/run-code"
CALLS = 1000
CASES = {
    "empty": ("return 1", 1),
    "1 call": ('return await tools.add({"a": 1, "b": 1})', 2),
    f"{CALLS} sequential": (
        f'n = 0\nfor i in range({CALLS}):\n    n = await tools.add({{"a": n, "b": 1}})\nreturn n',
        CALLS,
    ),
    f"{CALLS} gathered": (
        f'import asyncio\ncalls = [tools.add({{"a": 0, "b": 1}}) for i in range({CALLS})]\n'
        "return sum(await asyncio.gather(*calls))",
        CALLS,
    ),
}
AIMS = {f"{CALLS} sequential": 2, f"{CALLS} gathered": 1}
serial = count()


async def add(a: int, b: int) -> int:
    """Add two integers."""
    return a + b


def bare(**options):
    async def call_add(args):
        return await add(**args)

    async def enter(stack):
        pool = await stack.enter_async_context(AsyncMonty(**options))

        async def run(code):
            async with pool.checkout(limits={"max_suspensions": 10 * CALLS}) as session:
                return await session.feed_run(code.replace("tools.", ""), external_lookup={"add": call_add})

        return run

    return enter


async def ours(stack):
    tools = [tool(concurrency_safe=True)(add)]
    host = await stack.enter_async_context(open_host(tools=tools, config={"plugins": {"ptc": {}}}))
    agent = host.agent("main")

    async def run(code):
        # Each program is new, since one that has passed the type check is not checked again.
        return (await agent.tools.call("run_code", {"code": f"{code}  # {next(serial)}"})).value["result"]

    return run


ROUTES = {
    "AsyncMonty": ("asyncio", bare()),
    "streaming": ("asyncio", bare(stream_async_calls=True)),
    "asyncio": ("asyncio", ours),
    "trio": ("trio", ours),
}


@asynccontextmanager
async def opened(enter):
    async with AsyncExitStack() as stack:
        yield await enter(stack)


async def timed(run, code, expected):
    start = time.perf_counter()
    result = await run(code)
    elapsed = time.perf_counter() - start
    assert result == expected, result
    return elapsed * 1000


def compare_times(rounds):
    print(f"Milliseconds: medians of {rounds} rounds, taking turns, after one to warm up.")
    print("streaming: AsyncMonty with stream_async_calls. (): the ratio to AsyncMonty.")
    print("asyncio, trio: run_code, with its type check, the default plugins, an agent and its log.")
    print(f"{'':16}" + "".join(f"{name:>17}" for name in ROUTES))
    with ExitStack() as stack:
        portals = {loop: stack.enter_context(start_blocking_portal(loop)) for loop in ("asyncio", "trio")}
        runs = [
            (portals[loop], stack.enter_context(portals[loop].wrap_async_context_manager(opened(enter))))
            for loop, enter in ROUTES.values()
        ]
        for name, case in CASES.items():
            times = [[portal.call(timed, run, *case) for portal, run in runs] for _ in range(rounds + 1)]
            medians = [statistics.median(each) for each in zip(*times[1:], strict=True)]
            row = "".join(f"{f'{ms:.2f} ({ms / medians[0]:.2f})':>17}" for ms in medians)
            if aim := AIMS.get(name):
                row += f"   a ratio of {aim} is {'met' if max(medians[2:]) <= aim * medians[0] else 'missed'}"
            print(f"{name:16}{row}")


async def bytes_read(mode, calls):
    """The bytes of a step's declarations and of these calls' results, and the calls that a program made."""
    async with open_host(config=SAMPLE.with_suffix(".toml")) as host, host.agent("main") as agent:
        await agent.use("ptc", settings={"mode": mode})
        async with agent.step("anthropic") as step:
            declared = len((step.system + json.dumps(step.tools, separators=(",", ":"))).encode())
        results = [each.result for each in (await agent.tools.execute(calls)).results]
        assert not any(each.is_error for each in results), results
        starts = [each.data for each in agent.session.events if each.type == "tool/ptc-dispatch-start"]
    made = [ToolCall(each["subCallId"], each["name"], each["arguments"]) for each in starts]
    return declared, sum(len(each.text.encode()) for each in results), made


async def compare_bytes():
    [block] = json.loads(SAMPLE.with_suffix(".json").read_text())["content"]
    *program, made = await bytes_read("ptc", [ToolCall(block["id"], block["name"], block["input"])])
    *direct, _ = await bytes_read("native", made)
    print(f"\n{'Bytes that the model reads for the sample':42}{'declared':>10}{'results':>10}{'total':>10}")
    for name, (declared, results) in {
        "one run_code call": program,
        f"{len(made)} direct calls": direct,
    }.items():
        print(f"{name:42}{declared:>10}{results:>10}{declared + results:>10}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    compare_times(parser.parse_args().rounds)
    trio.run(compare_bytes)
