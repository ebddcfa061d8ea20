"""Shorter ways to write a `ToolDefinition`: `@tool` and `define_tool`."""
