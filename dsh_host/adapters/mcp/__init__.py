"""The host as an MCP server, over stdio or HTTP. It needs the `mcp` extra."""

lazy from dsh_host.adapters.mcp.app import McpApp, mcp_app
lazy from dsh_host.adapters.mcp.stdio import serve_stdio

__all__ = ["McpApp", "mcp_app", "serve_stdio"]
