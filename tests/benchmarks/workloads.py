"""What is timed, and how."""

import gc
import itertools
import json
import statistics
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from routes import Call, Host, Peer, Row
from sample_tools import PAGE, add_calls, decode, make_add, make_echo

WORKLOADS = ("single", "policy", "batch100", "registry1000", "payload", "cold")
BUDGET_S = 0.6
SLICE_S = 0.03


async def sample(action: Callable[[], Awaitable[object]], per: int = 1, budget_s: float = BUDGET_S) -> Row:
    """Microseconds per operation, over slices of about SLICE_S, with the GC on."""
    repeats, deadline = 0, time.perf_counter() + SLICE_S
    while time.perf_counter() < deadline:  # warms up and calibrates
        await action()
        repeats += 1
    gc.collect()
    walls: list[float] = []
    cpus: list[float] = []
    deadline = time.perf_counter() + budget_s
    while len(walls) < 2 or time.perf_counter() < deadline:
        wall, cpu = time.perf_counter(), time.process_time()
        for _ in range(repeats):
            await action()
        cpus.append((time.process_time() - cpu) * 1e6 / repeats / per)
        walls.append((time.perf_counter() - wall) * 1e6 / repeats / per)
    return {
        "cpu_us": statistics.median(cpus),
        "cpu_us_min": min(cpus),
        "wall_us": statistics.median(walls),
        "wall_us_min": min(walls),
    }


async def check_adds(host: Host, calls: Sequence[Call]) -> None:
    texts = await host.dispatch(calls)
    assert texts == [str(i + 2) for i in range(len(calls))], texts


async def rejects(peer: Peer, tool: Callable[..., Any], arguments: object) -> bool:
    """Whether a call fails, by raising or by returning anything other than a page."""
    async with peer.adapter([tool], []) as host:
        try:
            (text,) = await host.dispatch([Call("call_0", "echo", json.dumps(arguments))])
            page = decode(text)
        except Exception:
            return True
        return not (isinstance(page, dict) and "records" in page)


async def measure_payload(peer: Peer) -> Row:
    calls = [Call("call_0", "echo", json.dumps(PAGE))]
    async with peer.adapter([make_echo(peer.style)], []) as host:
        assert decode((await host.dispatch(calls))[0]) == PAGE
        row = await sample(partial(host.dispatch, calls))
    good = {"records": PAGE["records"][:1]}
    bad = {"records": [{**PAGE["records"][0], "id": "not an integer"}]}
    assert not await rejects(peer, make_echo(peer.style, good), good)
    row["validates_arguments"] = await rejects(peer, make_echo(peer.style, good), bad)
    row["validates_output"] = await rejects(peer, make_echo(peer.style, bad), good)
    return row


async def measure_registry(peer: Peer) -> Row:
    async with peer.adapter([make_add(peer.style)], []) as host:  # pay for imports first
        await host.schemas()
    tools = [make_add(peer.style, f"add_{i}") for i in range(1000)]
    start = time.process_time()
    async with peer.adapter(tools, []) as host:
        registered = time.process_time()
        assert len(await host.schemas()) == len(tools)
        listed = time.process_time()
        calls = add_calls(1, "add_500")
        await check_adds(host, calls)
        called = time.process_time()
        return await sample(partial(host.dispatch, calls), budget_s=BUDGET_S / 2) | {
            "register_ms": (registered - start) * 1e3,
            "list_first_ms": (listed - registered) * 1e3,
            "first_call_ms": (called - listed) * 1e3,  # work put off at registration shows here
            "list_ms": (await sample(host.schemas, budget_s=0.1))["cpu_us"] / 1e3,
        }


async def measure(peer: Peer, workload: str) -> Row:
    if workload == "payload":
        return await measure_payload(peer)
    if workload == "registry1000":
        return await measure_registry(peer)
    batch = workload == "batch100"
    calls = add_calls(100 if batch else 1)
    counters = [itertools.count() for _ in range(3 if workload == "policy" else 0)]
    hooks = [counter.__next__ for counter in counters]
    async with peer.adapter([make_add(peer.style, yields=batch)], hooks) as host:
        await check_adds(host, calls)
        assert all(next(counter) == 1 for counter in counters), "each hook must run once"
        if workload == "cold":
            return {"cpu_ms": time.process_time() * 1e3, "rss_mb": peak_rss_mb()}
        return await sample(partial(host.dispatch, calls), per=len(calls))


def peak_rss_mb() -> float:
    """VmHWM (Linux), since ru_maxrss would inherit the parent's peak."""
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024
