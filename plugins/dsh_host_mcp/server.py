"""One server over time: connecting, calling and reconnecting."""

from typing import Any

import anyio

from dsh_host import PluginContext, ToolError, ToolNotFoundError
from dsh_host_mcp.catalog import Catalog
from dsh_host_mcp.channel import OnProgress
from dsh_host_mcp.connection import LONGEST_PAUSE_SECONDS, Connection
from dsh_host_mcp.faults import NotDelivered, Refused, ServerFault, ToolOutcomeUnknownError
from dsh_host_mcp.remote_tool import RemoteTool
from dsh_host_mcp.roster import Plan, plans
from dsh_host_mcp.settings import McpSettings

_MAX_ROUNDS = 10
_BETWEEN_ROUNDS_SECONDS = 0.1


async def start_servers(context: PluginContext) -> None:
    """Start them all at once, and wait until each has its tools registered or has failed."""
    chosen = list(plans(context, context.settings(McpSettings)))
    for server in [Server(context, plan) for plan in chosen]:
        await server.started()


class Server:
    def __init__(self, context: PluginContext, plan: Plan) -> None:
        self._context = context
        self._plan = plan
        self._catalog = Catalog(plan, context.tools, self._invoke)
        self._connection = self._connect(None)

    async def started(self) -> None:
        await self._connection.settled.wait()
        if not self._catalog.filled and self._plan.settings.type != "stdio":
            self._context.start_soon(self._await_arrival)

    async def _await_arrival(self) -> None:
        """With no tools there is no call to reconnect, and a service may simply start later than the host."""
        pause = 1
        while not self._catalog.filled:
            if isinstance(self._connection.fault, Refused):
                return  # asking again with bad credentials could lock an account
            await anyio.sleep(pause)
            pause = min(pause * 2, LONGEST_PAUSE_SECONDS)
            await self._reconnected()
        self._plan.report("is now available")

    def _connect(self, previous: Connection | None) -> Connection:
        connection = Connection(self._plan, self._catalog)
        self._context.start_soon(connection.run, previous)
        return connection

    async def _reconnected(self) -> Connection:
        connection = self._connection
        if connection.fault is not None:
            connection = self._connection = self._connect(connection)
        await connection.settled.wait()
        return connection

    async def _invoke(self, tool: RemoteTool, arguments: Any, on_progress: OnProgress) -> dict[str, Any]:
        params = {"name": tool.name, "arguments": arguments}
        for _ in range(_MAX_ROUNDS):
            result = await self._deliver(tool, params, on_progress)
            if result.get("resultType", "complete") == "complete":
                return result
            if result.get("inputRequests") or "requestState" not in result:
                break
            # The server has put the call off, and asks for it again with this state.
            params["requestState"] = result["requestState"]
            await anyio.sleep(_BETWEEN_ROUNDS_SECONDS)
        raise ToolError(
            f'MCP server "{self._plan.name}" did not finish the call, and wants input that is not offered',
            "MCP_INPUT_REQUIRED",
        )

    async def _deliver(
        self, tool: RemoteTool, params: dict[str, Any], on_progress: OnProgress
    ) -> dict[str, Any]:
        """A call is sent a second time only if it certainly did not arrive."""
        headers = tool.headers(params["arguments"])
        for _ in range(2):
            connection = self._connection
            if not connection.usable:
                connection = await self._reconnected()
                if (fault := connection.fault) is not None:
                    break
                if not self._catalog.holds(tool):
                    raise ToolNotFoundError(tool.definition.name, "its server has changed or withdrawn it")
            try:
                return await connection.call(params, on_progress, headers)
            except (NotDelivered, Refused) as error:
                fault = error
                if isinstance(error, Refused):
                    break
            except ServerFault as error:
                raise ToolOutcomeUnknownError(self._plan.name, error) from None
        raise ToolError(f'MCP server "{self._plan.name}" {fault}, so the call did not run', "MCP_UNAVAILABLE")
