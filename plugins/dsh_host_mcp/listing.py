"""Reading a server's list of tools, page by page."""

from typing import Any

from dsh_host_mcp.channel import Channel
from dsh_host_mcp.faults import ServerFault
from dsh_host_mcp.roster import Plan

MAX_PAGES = 1000


async def list_tools(channel: Channel, plan: Plan) -> list[Any]:
    tools: list[Any] = []
    cursors: list[object] = []
    params: dict[str, object] = {}
    for _ in range(MAX_PAGES):
        page = await channel.request("tools/list", params, plan.startup_seconds)
        if not isinstance(page.get("tools"), list):
            raise ServerFault('answered with no "tools" list')
        tools += page["tools"]
        if (cursor := page.get("nextCursor")) is None:
            return tools
        if cursor in cursors:
            if "" not in cursors:  # some servers end their list with that, and then start again
                plan.report("repeats a cursor in its list of tools, so some may be missing")
            return tools
        cursors.append(cursor)
        params = {"cursor": cursor}
    plan.report(f"has over {MAX_PAGES} pages of tools, so the rest are missing")
    return tools
