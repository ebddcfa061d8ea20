"""Time CPU-bound tools in the host and on one and two Dask workers, and an empty call beside `client.submit`.

python tests/benchmarks/cluster.py [--rounds N]
"""

import argparse
import statistics
import time
from contextlib import asynccontextmanager

import trio
from distributed import Client

from dsh_host import ToolCall, open_host, tool
from dsh_host_dask.local_cluster import local_cluster
from dsh_host_dask.settings import DaskSettings

HEAVY_CALLS, STEPS = 8, 3_000_000
EMPTY_CALLS = 50


@tool(concurrency_safe=True)
def crunch(steps: int) -> int:
    """Hold the GIL."""
    return sum(n * n % 7 for n in range(steps))


def nothing() -> None:
    """Return at once."""


@asynccontextmanager
async def hosted(**table):
    config = {"plugins": {"dask": {"tools": ["*"], **table}}} if table else None
    tools = [crunch, tool(nothing, concurrency_safe=True)]
    async with open_host(tools=tools, config=config, autoload=["dask"]) as host:

        async def run(name, arguments, count, at_once):
            calls = [ToolCall(f"c{n}", name, arguments) for n in range(count)]
            batch = await host.tools.execute(calls, max_parallel_tool_calls=at_once)
            assert not any(each.result.is_error for each in batch.results), batch

        await run("crunch", {"steps": 1}, HEAVY_CALLS, HEAVY_CALLS)
        yield run


async def median_seconds(rounds, function, *args):
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        await function(*args)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


async def heavy(rounds):
    print(f"{HEAVY_CALLS} CPU-bound calls in one batch")
    local = None
    for label, table in {"in the host": {}, "1 worker": {"workers": 1}, "2 workers": {"workers": 2}}.items():
        start = time.perf_counter()
        async with hosted(**table) as run:
            ready = time.perf_counter() - start
            seconds = await median_seconds(rounds, run, "crunch", {"steps": STEPS}, HEAVY_CALLS, HEAVY_CALLS)
        local = local or seconds
        print(f"  {label:<14}{seconds:6.2f} s  {local / seconds:5.2f}x   (start-up {ready:.1f} s)")


async def empty(rounds):
    print(f"An empty call on 2 workers, ms\n  {'':<14}{'client.submit':>14}{'dsh-host':>10}")
    async with local_cluster(DaskSettings(workers=2)) as address, hosted(address=address) as run:
        with Client(address, set_as_default=False) as client:

            async def bare(at_once):
                for _ in range(EMPTY_CALLS // at_once):
                    client.gather([client.submit(nothing, pure=False) for _ in range(at_once)])

            for at_once in (1, 10):
                theirs = await median_seconds(rounds, bare, at_once)
                ours = await median_seconds(rounds, run, "nothing", {}, EMPTY_CALLS, at_once)
                theirs, ours = (1000 * each / EMPTY_CALLS for each in (theirs, ours))
                print(f"  {f'{at_once} at a time':<14}{theirs:14.1f}{ours:10.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    trio.run(heavy, rounds)
    trio.run(empty, rounds)
