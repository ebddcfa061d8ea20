"""The `mcp` plugin: the tools of MCP servers, as `mcp__SERVER__TOOL`."""

import importlib.util

from dsh_host import ConfigError, PluginContext, hookimpl
lazy from dsh_host_mcp.server import start_servers

_NEEDED = ("mcp", "mcp_types", "json5", "psutil")


@hookimpl
async def host_setup(context: PluginContext) -> None:
    if not context.configured:
        return
    if missing := [name for name in _NEEDED if importlib.util.find_spec(name) is None]:
        raise ConfigError(f'the MCP client needs the package {missing[0]}: pip install "dsh-host[mcp]"')
    await start_servers(context)
