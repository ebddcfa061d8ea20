"""Time a durable call beside a bare append and fsync, and the opening of long logs.

python tests/benchmarks/sessions.py [--folder FOLDER] [--rounds N] [--events N ...] [--loop trio|asyncio]
"""

import argparse
import os
import statistics
import tempfile
import time
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path

import anyio
import attrs

from dsh_host import JsonlStore, open_host, tool
from dsh_host.session.sql import SqlStore

LINE = b"x" * 349 + b"\n"
CASES = [
    ("one call", 1, 10),
    ("safe batch of 100, pool of 10", 100, 10),
    ("safe batch of 100, pool of 100", 100, 100),
]


@tool(concurrency_safe=True)
async def add(a: int, b: int) -> int:
    """Add two integers."""
    return a + b


class Counting(JsonlStore):
    writes = 0

    async def append(self, id, events, *, expected_seq):
        self.writes += bool(events)
        await super().append(id, events, expected_seq=expected_seq)


def adding_host(pool=10):
    return open_host(tools=[add], config={"max_parallel_tool_calls": pool}, autoload=False)


def reply(size):
    uses = [
        {"type": "tool_use", "id": f"c{n}", "name": "add", "input": {"a": n, "b": 1}} for n in range(size)
    ]
    return {"role": "assistant", "content": uses}


async def take_step(agent, turn):
    async with agent.step("anthropic") as step:
        await step.run(turn)


async def append_and_fsync(file):
    file.write(LINE)
    os.fsync(file.fileno())


async def medians(jobs, rounds, repeats):
    """Microseconds for each job. They take turns, so that a disk's moods fall on all alike."""
    times = [[] for _ in jobs]
    for _ in range(rounds):
        for job, taken in zip(jobs, times, strict=True):
            for _ in range(repeats):
                start = time.perf_counter()
                await job()
                taken.append((time.perf_counter() - start) * 1e6)
    return map(statistics.median, times)


async def durable_calls(folder, rounds):
    print("A whole step, from the model's turn to its messages: median µs per call")
    columns = ["bare", "memory", "file", "fsyncs", "file/bare", "added/bare", "SQLite"]
    print(f"{'':32}" + "".join(f"{each:>11}" for each in columns))
    for number, (name, size, pool) in enumerate(CASES):
        async with AsyncExitStack() as stack:
            file = stack.enter_context((folder / "bare").open("ab", buffering=0))
            stores = [None, Counting(folder), stack.enter_context(SqlStore(f"sqlite:///{folder}/db"))]
            host = await stack.enter_async_context(adding_host(pool))
            agents = [
                host.agent(f"a{number}-{n}", session=each, keep_events=1000) for n, each in enumerate(stores)
            ]
            jobs = [
                partial(append_and_fsync, file),
                *(partial(take_step, each, reply(size)) for each in agents),
            ]
            repeats = 20 if size == 1 else 3
            bare, *steps = await medians(jobs, rounds, repeats)
        memory, stored, sqlite = (each / size for each in steps)
        fsyncs = stores[1].writes / (rounds * repeats * size)
        print(
            f"{name:32}{bare:11.0f}{memory:11.0f}{stored:11.0f}{fsyncs:11.2f}"
            f"{stored / bare:11.2f}{(stored - memory) / bare:11.2f}{sqlite:11.0f}"
        )
    print(f"bare: one append of {len(LINE)} bytes and its fsync; memory: no store; added: file less memory")


async def write_log(store, count):
    """`count` events: those of a real step of one call, over and over."""
    async with adding_host() as host, host.agent("sample", session=JsonlStore(store.path)) as agent:
        await take_step(agent, reply(1))
    sample = agent.session.events[-4:]

    def event(seq):
        step, model = seq // 4, sample[seq % 4]
        call_seq, data = 4 * step + 1, model.data | {"step": step + 1}
        if "callSeq" in data:
            data["callSeq"] = call_seq
        return attrs.evolve(
            model, seq=seq, data=data, source_event_seqs=model.source_event_seqs and [call_seq]
        )

    await store.claim(id := f"log{count}")
    for start in range(0, count, 10_000):
        await store.append(id, list(map(event, range(start, min(start + 10_000, count)))), expected_seq=start)
    await store.release(id)
    return id


async def opening(folder, counts):
    print("\nOpening a log, and then claiming it to write: CPU time")
    print(f"{'events':>10}{'MB':>8}{'open s':>9}{'µs/event':>10}{'claim s':>9}{'µs/event':>10}")
    store = JsonlStore(folder)
    for count in counts:
        id = await write_log(store, count)
        start = time.process_time()
        async with adding_host() as host, host.agent(id, session=store) as agent:
            opened = time.process_time()
            await agent.resume()
            claimed = time.process_time()
            assert len(agent.session.events) >= count
        del agent, host
        figures = "".join(
            f"{each:9.2f}{each / count * 1e6:10.1f}" for each in (opened - start, claimed - opened)
        )
        print(f"{count:10,}{store.path_of(id).stat().st_size / 1e6:8.0f}{figures}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", help="on the disk to measure (default: the temporary folder)")
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--events", type=int, nargs="*", default=[100_000, 1_000_000])
    parser.add_argument("--loop", choices=["trio", "asyncio"], default="trio")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        anyio.run(durable_calls, Path(folder), options.rounds, backend=options.loop)
        anyio.run(opening, Path(folder), options.events, backend=options.loop)


if __name__ == "__main__":
    main()
