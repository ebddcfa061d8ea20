"""The host inside agent frameworks, and as an MCP server. Each module imports its own framework."""
