"""Time one MCP call: direct, through `dsh-host serve`, and through FastMCP's proxy.

python tests/benchmarks/gateway.py [--calls N] [--rounds N]

The client and the server are the official SDK's, each party is a process, and every hop is stdio. The gateway
has its default plugins and a deny rule to check. The routes take turns, so that a busy spell hits them all.
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from contextlib import AsyncExitStack
from pathlib import Path

import anyio
import psutil
from mcp import Client, StdioServerParameters

SERVER = '''
from mcp.server.mcpserver import MCPServer

server = MCPServer("sums", log_level="ERROR")

@server.tool()
async def add(a: int, b: int) -> int:
    """Add two integers."""
    return a + b

server.run()
'''
PROXY = """
import asyncio, logging, sys
from fastmcp import Client
from fastmcp.client.transports import StdioTransport
from fastmcp.server import create_proxy

async def serve(target):
    await create_proxy(target).run_stdio_async(show_banner=False)

async def main(sessions, mode):
    transport = StdioTransport(sys.executable, ["server.py"])
    if sessions == "default":
        return await serve(transport)
    async with Client(transport, mode=mode) as client:
        await serve(client)

logging.disable(logging.INFO)
asyncio.run(main(*sys.argv[1:]))
"""
CONFIG = """
[plugins.mcp.servers.sums]
command = {python}
args = ["server.py"]
handshake = {handshake}
[plugins.permissions]
deny = ["mcp__sums__add(a=-1)"]
"""
MODES = {"auto": "revision 2026-07-28", "legacy": "handshake"}
GATEWAY = "dsh-host serve"


def routes(mode):
    """Each route's arguments to Python, and its name for the tool."""
    return {
        "direct": (["server.py"], "add"),
        GATEWAY: (["-m", "dsh_host", "--config", "host.toml", "serve"], "mcp__sums__add"),
        "FastMCP proxy": (["proxy.py", "default", mode], "add"),
        "FastMCP proxy, one session": (["proxy.py", "shared", mode], "add"),
    }


class Route:
    def __init__(self, client, tool, process):
        self._client, self._tool = client, tool
        self._processes = [process, *process.children(recursive=True)]
        self.seconds = []

    def cpu_seconds(self):
        return sum(sum(each.cpu_times()[:2]) for each in self._processes)

    async def run(self, calls):
        for number in range(calls):
            start = time.perf_counter()
            result = await self._client.call_tool(self._tool, {"a": number, "b": 1})
            self.seconds.append(time.perf_counter() - start)
            assert result.structured_content == {"result": number + 1}, result


async def measure(folder, mode, calls, rounds):
    """For each route, the median time of a call, and the CPU time that it takes behind the client."""
    config = CONFIG.format(python=json.dumps(sys.executable), handshake=json.dumps(mode == "legacy"))
    for name, text in {"server.py": SERVER, "proxy.py": PROXY, "host.toml": config}.items():
        (folder / name).write_text(text)
    async with AsyncExitStack() as stack:
        opened = {}
        for name, (args, tool) in routes(mode).items():
            others = set(psutil.Process().children())
            child = StdioServerParameters(command=sys.executable, args=args, cwd=folder)
            client = await stack.enter_async_context(Client(child, mode=mode))
            await client.call_tool(tool, {"a": 0, "b": 0})
            [process] = set(psutil.Process().children()) - others
            opened[name] = route = Route(client, tool, process)
            await route.run(calls)
            route.seconds.clear()
        before = {name: route.cpu_seconds() for name, route in opened.items()}
        for _ in range(rounds):
            for route in opened.values():
                await route.run(calls)
        return {
            name: (statistics.median(route.seconds), (route.cpu_seconds() - before[name]) / (calls * rounds))
            for name, route in opened.items()
        }


def show(title, figures):
    direct, direct_cpu = figures["direct"]
    print(f"\n{title + ', µs a call':32}{'median':>8}{'added':>8}{'CPU added':>11}{'ours / its added':>18}")
    for name, (seconds, cpu) in figures.items():
        row = f"{name:32}{seconds * 1e6:8.0f}"
        if name != "direct":
            row += f"{(seconds - direct) * 1e6:8.0f}{(cpu - direct_cpu) * 1e6:11.0f}"
        if name.startswith("FastMCP"):
            row += f"{(figures[GATEWAY][0] - direct) / (seconds - direct):18.2f}"
        print(row)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--calls", type=int, default=50, help="in each round")
    parser.add_argument("--rounds", type=int, default=10)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for mode, title in MODES.items():
            show(title, anyio.run(measure, Path(folder), mode, options.calls, options.rounds))


if __name__ == "__main__":
    main()
