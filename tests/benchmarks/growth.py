"""Time and memory at ten times the size: python tests/benchmarks/growth.py

Each job runs in a fresh process, on trio with the default plugins. Memory is the rise in its peak.
"""

import gc
import json
import multiprocessing
import resource
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import trio

from dsh_host import LimitError, open_host, tool
from workloads import peak_rss_mb

MEMORY_CAP = 1024**3
ADD = '{"a": 1, "b": 2}'


async def add(a: int, b: int) -> int:
    await trio.lowlevel.checkpoint()
    return a + b


async def count(rows: list[dict[str, int]]) -> int:
    return len(rows)


async def take_step(agent, name, arguments):
    calls = [
        {"id": f"c{n}", "type": "function", "function": {"name": name, "arguments": each}}
        for n, each in enumerate(arguments)
    ]
    async with agent.step("openai-chat") as step:
        assert step.tools
        await step.run({"role": "assistant", "tool_calls": calls})
    return [each.result for each in step.batch.results]


async def succeed(agent, name, arguments):
    assert not any(result.is_error for result in await take_step(agent, name, arguments))


async def calls_in_a_batch(host, size):
    await succeed(host.agent("main"), "add", (json.dumps({"a": n, "b": 2}) for n in range(size)))


async def registered_tools(host, size):
    for n in range(size):
        host.tools.register(tool(add, name=f"add_{n}"))
    await succeed(host.agent("main"), "add_0", [ADD])


async def live_agents(host, size):
    async with trio.open_nursery() as nursery:
        for n in range(size):
            nursery.start_soon(succeed, host.agent(str(n)), "add", [ADD])


async def kilobytes_of_arguments(host, size):
    await succeed(host.agent("main"), "count", ['{"rows":[' + '{"a":12345,"b":678},' * 50 * size + "{}]}"])


async def come_and_go(host, size):
    for n in range(size):
        async with host.agent(str(n)) as agent:
            await succeed(agent, "add", [ADD])


async def closed_agents(host, size):
    """Traced bytes that are still held afterwards."""
    tracemalloc.start()
    await come_and_go(host, size)
    gc.collect()
    return tracemalloc.get_traced_memory()[0]


async def refusal(host, case):
    """Milliseconds to refuse input that is past a limit, under a cap on address space."""
    arguments = {
        "17 MiB of arguments": lambda: ['{"a": "' + "x" * 17 * 2**20 + '"}'],
        "JSON 1,000,000 deep": lambda: ["[" * 10**6 + "]" * 10**6],
        "15 MiB, too deep at its end": lambda: ["[" + '"ab",' * 3 * 2**20 + "[" * 200 + "]" * 201],
        "10,001 calls": lambda: [ADD] * 10_001,
    }[case]()
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    start = time.perf_counter()
    try:
        (result,) = await take_step(host.agent("main"), "add", arguments)
        reason = result.text
    except LimitError as error:
        reason = str(error)
    assert "(max_" in reason, reason
    return (time.perf_counter() - start) * 1e3


async def cost(job, host, size):
    memory, start = peak_rss_mb(), time.process_time()
    await job(host, size)
    return (time.process_time() - start) * 1e3, peak_rss_mb() - memory


async def on_a_warm_host(job, argument):
    async with open_host(tools=[tool(add, concurrency_safe=True), tool(count)]) as host:
        await come_and_go(host, 10)
        return await job(host, argument)


def main():
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:

        def run(job, argument):
            return pool.submit(trio.run, on_a_warm_host, job, argument).result()

        for job in (calls_in_a_batch, registered_tools, live_agents, kilobytes_of_arguments):
            figures = (
                f"{n:,}: {ms:6.0f} ms {mb:5.1f} MB"
                for n in (1000, 10_000)
                for ms, mb in [run(partial(cost, job), n)]
            )
            print(f"{job.__name__.replace('_', ' '):26}", *figures, sep="    ", flush=True)
        for size in (1000, 100_000):
            print(f"{size:,} agents opened and closed: {run(closed_agents, size):,} bytes held", flush=True)
        for case in (
            "17 MiB of arguments",
            "JSON 1,000,000 deep",
            "15 MiB, too deep at its end",
            "10,001 calls",
        ):
            print(f"{case}: refused in {run(refusal, case):.0f} ms", flush=True)


if __name__ == "__main__":
    main()
