"""Time the tool-dispatch layer of Python agent frameworks. No model, no network.

    python peers.py [--peer NAME] [--workload NAME] [--rounds N] [--json]

Timed span: (call id, tool name, raw JSON arguments) in, model-ready text out.
A plain peer name is its fastest public route. A `-loop` or `-client` name is
the heavier route that its own agent loop or protocol runs. Each adapter's
docstring names the entry point. Every cell runs in a fresh process, rounds are
interleaved across peers, and results and hook counts are checked before timing.

`--json` prints one object, in which a figure is `results[workload][peer][figure]`:

    {"python": "3.15.1", "rounds": 3, "jsonschema_rs": null,
     "versions": {"mcp": "2.3.0"},
     "results": {"single": {"mcp": {"status": "ok", "cpu_us": 20.0}}}}

A cell's status is "ok", or else it has a "reason" and no figures: "unavailable"
(not installed, or fails to import), "skipped" (it does not apply) or "error".
Only an error makes the exit status 1. Compare `cpu_us`, per call, except in `cold`
(`cpu_ms`, `rss_mb`). `registry1000` adds `register_ms`, `list_first_ms`, `list_ms`
and `first_call_ms`; `payload` adds `validates_arguments` and `validates_output`.
dsh-host validates with jsonschema-rs when that is installed: run with and without.
"""

import argparse
import asyncio
import importlib.metadata
import itertools
import json
import logging
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Coroutine, Sequence
from functools import partial
from typing import Any

import our_routes as ours
import peer_routes as theirs
from routes import Peer, Row, installed_version
from workloads import WORKLOADS, measure

QUIET_ENV = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "DO_NOT_TRACK": "1",
    "FASTMCP_CHECK_FOR_UPDATES": "off",
    "FASTMCP_TELEMETRY_MODE": "off",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "LANGCHAIN_TRACING_V2": "false",
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
}
PEERS = {
    "floor": Peer(theirs.floor, None, "asyncio", has_hooks=False),
    "floor-trio": Peer(theirs.floor_trio, "trio", "trio", has_hooks=False, style="trio"),
    "dsh-host": Peer(ours.dsh_host, "dsh-host", "dsh_host", style="trio"),
    "dsh-host-plugins": Peer(ours.dsh_host_plugins, "dsh-host", "dsh_host", style="trio"),
    "dsh-host-agent": Peer(ours.dsh_host_agent, "dsh-host", "dsh_host", style="trio"),
    "dsh-host-asyncio": Peer(ours.dsh_host_asyncio, "dsh-host", "dsh_host.aio"),
    "pydantic-ai": Peer(theirs.pydantic_ai, "pydantic-ai-slim", "pydantic_ai"),
    "pydantic-ai-loop": Peer(theirs.pydantic_ai_loop, "pydantic-ai-slim", "pydantic_ai"),
    "openai-agents": Peer(theirs.openai_agents, "openai-agents", "agents", has_hooks=False),
    "openai-agents-loop": Peer(theirs.openai_agents_loop, "openai-agents", "agents"),
    "langgraph": Peer(theirs.langgraph, "langgraph", "langgraph.prebuilt"),
    "fastmcp": Peer(theirs.fastmcp, "fastmcp", "fastmcp"),
    "mcp": Peer(theirs.mcp, "mcp", "mcp", has_hooks=False),
    "mcp-client": Peer(theirs.mcp_client, "mcp", "mcp"),
    "strands": Peer(theirs.strands, "strands-agents", "strands"),
    "smolagents": Peer(theirs.smolagents, "smolagents", "smolagents", has_hooks=False, style="sync"),
    "llm": Peer(theirs.llm, "llm", "llm"),
}


def no_figures(status: str, reason: str) -> Row:
    return {"status": status, "reason": reason}


def run_in_this_process(peer: Peer, workload: str) -> Row:
    try:
        importlib.import_module(peer.module)
    except Exception as error:
        if peer.distribution == "dsh-host":  # our own breakage is an error
            raise
        return no_figures("unavailable", f"import {peer.module}: {error!r}")
    job: Callable[[], Coroutine[Any, Any, Row]] = partial(measure, peer, workload)
    row = importlib.import_module("trio").run(job) if peer.style == "trio" else asyncio.run(job())
    return {"status": "ok"} | row


def run_child(peer: Peer, workload: str) -> None:
    os.environ.update(QUIET_ENV)
    logging.disable()
    print(json.dumps(run_in_this_process(peer, workload)), flush=True)
    os._exit(0)  # keep interpreter teardown out of the cold time


def run_cell(name: str, workload: str) -> Row:
    if PEERS[name].version() is None:
        return no_figures("unavailable", "not installed")
    if workload == "policy" and not PEERS[name].has_hooks:
        return no_figures("skipped", "no hooks on this route")
    if (workload, name) == ("payload", "dsh-host-plugins"):
        return no_figures("skipped", "spill shortens a result of this size")
    command = [sys.executable, __file__, "--child", "--peer", name, "--workload", workload]
    start = time.perf_counter()
    child = subprocess.run(command, capture_output=True, text=True, check=False)
    wall_ms = (time.perf_counter() - start) * 1e3
    if child.returncode:
        return no_figures("error", child.stderr[-2000:])
    row: Row = json.loads(child.stdout.splitlines()[-1])
    return row | {"wall_ms": wall_ms} if "cpu_ms" in row else row


def combine(rounds: Sequence[Row]) -> Row:
    """The median over rounds of each figure, or the minimum for a `_min` figure."""
    if failed := [row for row in rounds if row["status"] != "ok"]:
        return failed[0]
    combined = dict(rounds[0])
    for key, value in combined.items():
        if isinstance(value, float):
            pick = min if key.endswith("_min") else statistics.median
            combined[key] = round(pick([row[key] for row in rounds]), 2)
    return combined


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--peer", action="append", choices=list(PEERS))
    parser.add_argument("--workload", action="append", choices=WORKLOADS)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        run_child(PEERS[args.peer[0]], args.workload[0])

    names, workloads = args.peer or list(PEERS), args.workload or WORKLOADS
    rounds: dict[tuple[str, str], list[Row]] = {cell: [] for cell in itertools.product(workloads, names)}
    for _, (workload, name) in itertools.product(range(args.rounds), rounds):
        rounds[workload, name].append(run_cell(name, workload))
    cells = {cell: combine(rows) for cell, rows in rounds.items()}

    if args.json:
        report = {
            "python": sys.version.split()[0],
            "rounds": args.rounds,
            "jsonschema_rs": installed_version("jsonschema-rs"),
            "versions": {name: PEERS[name].version() for name in names},
            "results": {each: {name: cells[each, name] for name in names} for each in workloads},
        }
        print(json.dumps(report, indent=1))
    else:
        for (workload, name), row in cells.items():
            print(f"{workload:13}{name:19}", *(f"{key}={value}" for key, value in row.items()))
    return int(any(row["status"] == "error" for row in cells.values()))


if __name__ == "__main__":
    sys.exit(main())
