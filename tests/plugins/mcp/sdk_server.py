"""A server on the official SDK: over stdio, or with `http FD` or `sse FD` on a listening socket."""

import os
import sys
from pathlib import Path
from typing import Annotated

import anyio
import uvicorn
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel, Field

server = MCPServer("sample", log_level="CRITICAL")


def note(word):
    with Path(os.environ["JOURNAL"]).open("a") as journal:
        print(word, file=journal)


class Total(BaseModel):
    total: int


@server.tool()
def add(a: int, b: int) -> Total:
    """Add two integers."""
    return Total(total=a + b)


@server.tool(structured_output=False)
def picture():
    return ["a dot", Image(data=b"dot", format="png")]


@server.tool()
def fail():
    raise ToolError("no such branch")


@server.tool(structured_output=False)
def repeat(text: str, times: int):
    return text * times


@server.tool(structured_output=False)
def header(
    name: str, region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})], ctx: Context
):
    return ctx.headers.get(name, "")


@server.tool(structured_output=False)
def revision(ctx: Context):
    return ctx.protocol_version


@server.tool(structured_output=False)
async def count(ctx: Context):
    for done in range(1, 21):
        await ctx.report_progress(done, 20, f"step {done}")
    return "counted"


@server.tool()
async def wait(ctx: Context):
    try:
        await ctx.report_progress(0)
        await anyio.sleep_forever()
    finally:
        note("cancelled")


@server.tool()
def crash():
    note("crash")
    os._exit(3)


@server.tool(structured_output=False)
async def grow(ctx: Context):
    server.add_tool(lambda: "new", name=f"grown_{len(await server.list_tools())}")
    if ctx.protocol_version >= "2026":
        await ctx.notify_tools_changed()
    else:
        await ctx.session.send_tool_list_changed()
    return "grown"


if len(sys.argv) == 1:
    server.run()
else:
    app = server.sse_app() if sys.argv[1] == "sse" else server.streamable_http_app()
    uvicorn.run(app, fd=int(sys.argv[2]), log_level="critical")
